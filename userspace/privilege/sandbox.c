// SPDX-License-Identifier: BSD-2-Clause
/* The seccomp allow-lists. */
#include "privilege/sandbox.h"

#include <errno.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#define NEW_NAMESPACES                                                                             \
    (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID |  \
     CLONE_NEWNET)
#define ALL_BITS UINT32_MAX /* for arguments of which the kernel reads only the low 32 bits */

/* clang-format off */
static const int common_calls[] = {
    SYS_read, SYS_pread64, SYS_write, SYS_lseek, SYS_close, SYS_fcntl, SYS_fstat, SYS_sendmsg,
    SYS_brk, SYS_munmap, SYS_mremap, SYS_futex, SYS_getpid, SYS_gettid,
    SYS_clock_gettime, SYS_getrandom,
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sigaltstack, SYS_restart_syscall,
    SYS_exit, SYS_exit_group,
};

static const int collector_calls[] = {
    SYS_openat, SYS_openat2, SYS_getdents64, SYS_readlinkat, SYS_faccessat, SYS_flock,
    SYS_newfstatat, SYS_statx, SYS_fstatfs,
    SYS_accept4, SYS_recvmsg, SYS_getsockopt,
    SYS_ppoll, SYS_epoll_pwait, SYS_clock_nanosleep, SYS_sched_yield,
    SYS_geteuid, SYS_uname, SYS_sysinfo, SYS_sched_getaffinity, SYS_pidfd_open,
    SYS_rseq, SYS_set_robust_list, SYS_wait4,
#ifdef __x86_64__
    SYS_poll, SYS_epoll_wait, SYS_readlink, SYS_access, SYS_open, SYS_stat,
#endif
};
/* clang-format on */

/*
 * Syscalls that are allowed only with certain arguments. A row allows a call if the argument at
 * index `argument`, ANDed with `mask`, equals `value`. Rows without is_common are for
 * SANDBOX_COLLECTOR alone.
 */
static const struct limited_call {
    int number;
    unsigned argument;
    uint32_t mask;
    uint32_t value;
    bool is_common;
} limited_calls[] = {
    {SYS_mmap, .argument = 2, .mask = PROT_EXEC, .is_common = true},
    {SYS_mprotect, .argument = 2, .mask = PROT_EXEC, .is_common = true},
    {SYS_madvise, .argument = 2, .mask = ALL_BITS, .value = MADV_DONTNEED, .is_common = true},
    {SYS_madvise, .argument = 2, .mask = ALL_BITS, .value = MADV_REMOVE},
    {SYS_kill, .argument = 1, .mask = ALL_BITS},      /* signal 0, to test for a process */
    {SYS_prlimit64, .argument = 0, .mask = ALL_BITS}, /* only the caller's own limits */
    {SYS_clone, .argument = 0, .mask = NEW_NAMESPACES | CLONE_THREAD, .value = CLONE_THREAD},
};

DEFINE_GUARD(scmp_filter_ctx, seccomp_release)

/* allow_all and add_rules return 0 or a negative errno, as libseccomp does. */
static int allow_all(scmp_filter_ctx filter, const int *calls, size_t count)
{
    int result = 0;

    for (size_t i = 0; !result && i < count; i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, calls[i], 0);
    return result;
}

static int add_rules(scmp_filter_ctx filter, enum sandbox_kind kind)
{
    int result = allow_all(filter, common_calls, ARRAY_LENGTH(common_calls));

    if (!result && kind == SANDBOX_COLLECTOR)
        result = allow_all(filter, collector_calls, ARRAY_LENGTH(collector_calls));
    for (size_t i = 0; !result && i < ARRAY_LENGTH(limited_calls); i++) {
        const struct limited_call *call = &limited_calls[i];

        if (call->is_common || kind == SANDBOX_COLLECTOR)
            result = seccomp_rule_add(
                filter, SCMP_ACT_ALLOW, call->number, 1,
                SCMP_CMP(call->argument, SCMP_CMP_MASKED_EQ, call->mask, call->value));
    }
    return result;
}

struct error *sandbox_enter(enum sandbox_kind kind)
{
    /*
     * Fail with ENOSYS, not EPERM, so that libc falls back from clone3, and from other syscalls
     * that are newer than the lists.
     */
    CLEANUP(seccomp_release_indirect) scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    int result = filter ? add_rules(filter, kind) : -ENOMEM;

    if (!result)
        result = seccomp_attr_set(filter, SCMP_FLTATR_API_SYSRAWRC, 1);
    if (!result)
        result = seccomp_load(filter);
    if (result)
        return error_remedy(error_system(-result, "the collector cannot limit its syscalls"),
                            "it needs a kernel built with CONFIG_SECCOMP_FILTER=y");
    return NULL;
}
