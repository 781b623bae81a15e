// SPDX-License-Identifier: BSD-2-Clause
#include "collect/sandbox.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/bpf.h>
#include <linux/filter.h>
#include <linux/perf_event.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#ifdef __x86_64__
#define OUR_ARCH AUDIT_ARCH_X86_64
#else
#define OUR_ARCH AUDIT_ARCH_AARCH64
#endif

#define NEW_NAMESPACES                                                                             \
    (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID |  \
     CLONE_NEWNET)
#define ALL_BITS UINT32_MAX

/* clang-format off */
static const uint32_t free_calls[] = {
    SYS_read, SYS_pread64, SYS_write, SYS_lseek, SYS_close, SYS_fcntl, SYS_flock,
    SYS_openat, SYS_openat2, SYS_getdents64, SYS_readlinkat, SYS_faccessat,
    SYS_fstat, SYS_newfstatat, SYS_statx, SYS_fstatfs,
    SYS_accept4, SYS_recvmsg, SYS_sendmsg, SYS_getsockopt,
    SYS_ppoll, SYS_epoll_pwait, SYS_futex, SYS_clock_nanosleep, SYS_sched_yield,
    SYS_brk, SYS_munmap, SYS_mremap,
    SYS_getpid, SYS_gettid, SYS_geteuid, SYS_capget, SYS_uname, SYS_sysinfo, SYS_sched_getaffinity,
    SYS_clock_gettime, SYS_getrandom, SYS_pidfd_open,
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sigaltstack, SYS_restart_syscall,
    SYS_rseq, SYS_set_robust_list, SYS_wait4, SYS_exit, SYS_exit_group,
    /* A job may load its framework at any time, and a filter cannot see what kind of event it is. */
    SYS_perf_event_open,
#ifdef __x86_64__
    SYS_poll, SYS_epoll_wait, SYS_readlink, SYS_access, SYS_open, SYS_stat,
#endif
};
/* clang-format on */

/* A call is allowed if, for any of its rows, the argument has `value` in the bits of `mask`. */
static const struct limited_call {
    uint32_t number;
    uint32_t argument;
    uint32_t mask;
    uint32_t value;
} limited_calls[] = {
    {SYS_bpf, 0, ALL_BITS, BPF_MAP_LOOKUP_ELEM},
    {SYS_bpf, 0, ALL_BITS, BPF_MAP_UPDATE_ELEM},
    {SYS_bpf, 0, ALL_BITS, BPF_MAP_DELETE_ELEM},
    {SYS_bpf, 0, ALL_BITS, BPF_OBJ_GET_INFO_BY_FD},
    {SYS_bpf, 0, ALL_BITS, BPF_LINK_CREATE},
    {SYS_bpf, 0, ALL_BITS, BPF_ITER_CREATE},
    {SYS_ioctl, 1, ALL_BITS, PERF_EVENT_IOC_SET_BPF},
    {SYS_ioctl, 1, ALL_BITS, PERF_EVENT_IOC_ENABLE},
    {SYS_ioctl, 1, ALL_BITS, PERF_EVENT_IOC_DISABLE},
    {SYS_mmap, 2, PROT_EXEC, 0},
    {SYS_mprotect, 2, PROT_EXEC, 0},
    /* With CAP_SYS_ADMIN, other advice takes pages of the machine out of use. */
    {SYS_madvise, 2, ALL_BITS, MADV_DONTNEED},
    {SYS_madvise, 2, ALL_BITS, MADV_REMOVE},
    /* These only ask. */
    {SYS_kill, 1, ALL_BITS, 0},
    {SYS_setfsuid, 0, ALL_BITS, ALL_BITS},
    {SYS_setfsgid, 0, ALL_BITS, ALL_BITS},
    {SYS_prlimit64, 0, ALL_BITS, 0},
    /* For threads, and the child that tries out return probes. */
    {SYS_clone, 0, NEW_NAMESPACES, 0},
    {SYS_prctl, 0, ALL_BITS, PR_SET_NO_NEW_PRIVS},
    {SYS_prctl, 0, ALL_BITS, PR_SET_SECCOMP},
};

#define LOAD(offset) ((struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset))
#define KEEP_BITS(mask) ((struct sock_filter)BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask))
#define SKIP_UNLESS(value, count)                                                                  \
    ((struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count))
#define SKIP_IF(value, count)                                                                      \
    ((struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, count, 0))
#define ALLOW ((struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW))
/* Not EPERM: on this, libc falls back from clone3, and from whatever is newer than the lists. */
#define REFUSE ((struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS))

struct error *sandbox_enter(void)
{
    struct sock_filter rules[5 + 2 * ARRAY_LENGTH(free_calls) + 6 * ARRAY_LENGTH(limited_calls)];
    struct sock_filter *next = rules;

    *next++ = LOAD(offsetof(struct seccomp_data, arch));
    *next++ = SKIP_IF(OUR_ARCH, 1);
    *next++ = REFUSE;
    *next++ = LOAD(offsetof(struct seccomp_data, nr));
    for (size_t i = 0; i < ARRAY_LENGTH(free_calls); i++) {
        *next++ = SKIP_UNLESS(free_calls[i], 1);
        *next++ = ALLOW;
    }
    for (size_t i = 0; i < ARRAY_LENGTH(limited_calls); i++) {
        const struct limited_call *call = &limited_calls[i];

        *next++ = LOAD(offsetof(struct seccomp_data, nr));
        *next++ = SKIP_UNLESS(call->number, 4);
        /* The low half, which is all that the kernel reads of these. */
        *next++ = LOAD(offsetof(struct seccomp_data, args) + call->argument * sizeof(uint64_t));
        *next++ = KEEP_BITS(call->mask);
        *next++ = SKIP_UNLESS(call->value, 1);
        *next++ = ALLOW;
    }
    *next = REFUSE;

    /* seccomp() could do all threads at once, but systemd's usual filter forbids it. */
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
              &(struct sock_fprog){ARRAY_LENGTH(rules), rules}))
        return error_remedy(error_system(errno, "the collector cannot limit its syscalls"),
                            "the daemon needs a kernel built with CONFIG_SECCOMP_FILTER=y");
    return NULL;
}
