// SPDX-License-Identifier: BSD-2-Clause
/*
 * Tests the seccomp filters. Each call's arguments make it do nothing, so only the filter affects
 * its result.
 */
#include "unit.h"

#include <errno.h>
#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "privilege/sandbox.h"

#define NO_SUCH_PID INT32_MAX
#define NO_SANDBOX (-1)

struct call {
    long number;
    long arguments[3];
};

static bool is_refused(const struct call *call, int sandbox)
{
    const long *arguments = call->arguments;
    int status;
    pid_t child = fork();

    if (child == 0) {
        if (sandbox != NO_SANDBOX && sandbox_enter(sandbox))
            _exit(2);
        _exit(syscall(call->number, arguments[0], arguments[1], arguments[2], 0L, 0L, 0L) < 0 &&
              errno == ENOSYS);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) < 2);
    return WEXITSTATUS(status);
}

static void calls_that_could_spread_a_compromise_are_refused(void **state)
{
    static const struct call calls[] = {
        {SYS_execve},
        {SYS_execveat, {-1}},
        {SYS_socket, {-1}},
        {SYS_connect, {-1}},
        {SYS_ptrace, {-1, NO_SUCH_PID}},
        {SYS_process_vm_readv, {NO_SUCH_PID}},
        {SYS_process_vm_writev, {NO_SUCH_PID}},
        {SYS_pidfd_getfd, {-1}},
        {SYS_pidfd_send_signal, {-1}},
        {SYS_kill, {NO_SUCH_PID, SIGCONT}},
        {SYS_prlimit64, {NO_SUCH_PID}},
        {SYS_mount},
        {SYS_setns, {-1}},
        {SYS_unshare},
        {SYS_clone, {CLONE_NEWNS | CLONE_FS}},
        {SYS_open_by_handle_at, {-1}},
        {SYS_unlinkat, {-1}},
        {SYS_setresuid, {-1, -1, -1}},
        {SYS_setfsuid, {0}},
        {SYS_capset},
        {SYS_prctl, {PR_SET_DUMPABLE, 1}},
        {SYS_ioctl, {-1, FIONREAD}},
        {SYS_ioctl, {-1, PERF_EVENT_IOC_SET_BPF}},
        {SYS_perf_event_open},
        {SYS_clone, {CLONE_SIGHAND}},
        {SYS_bpf, {BPF_MAP_LOOKUP_ELEM}},
        {SYS_bpf, {BPF_PROG_LOAD}},
        {SYS_bpf, {BPF_MAP_GET_FD_BY_ID}},
        {SYS_bpf, {BPF_OBJ_GET}},
        {SYS_mmap, {0, 0, PROT_READ | PROT_EXEC}},
        {SYS_mprotect, {0, 0, PROT_READ | PROT_EXEC}},
        {SYS_madvise, {0, 0, MADV_HWPOISON}},
    };

    for (size_t i = 0; i < ARRAY_LENGTH(calls); i++)
        if (is_refused(&calls[i], NO_SANDBOX) || !is_refused(&calls[i], SANDBOX_COLLECTOR) ||
            !is_refused(&calls[i], SANDBOX_ONE_FILE))
            fail_msg("row %zu, syscall %ld", i, calls[i].number);
}

static void the_same_calls_pass_with_a_collectors_arguments(void **state)
{
    static const struct call calls[] = {
        {SYS_kill, {NO_SUCH_PID, 0}},
        {SYS_clone, {CLONE_THREAD}},
        {SYS_mmap, {0, 0, PROT_READ | PROT_WRITE}},
        {SYS_madvise, {0, 0, MADV_REMOVE}},
    };

    for (size_t i = 0; i < ARRAY_LENGTH(calls); i++)
        if (is_refused(&calls[i], SANDBOX_COLLECTOR))
            fail_msg("row %zu, syscall %ld", i, calls[i].number);
}

static void the_search_for_uprobe_sites_can_open_no_other_file(void **state)
{
    static const struct call calls[] = {
        {SYS_openat, {-1}}, {SYS_openat2, {-1}}, {SYS_recvmsg, {-1}}};

    for (size_t i = 0; i < ARRAY_LENGTH(calls); i++)
        if (is_refused(&calls[i], SANDBOX_COLLECTOR) || !is_refused(&calls[i], SANDBOX_ONE_FILE))
            fail_msg("row %zu, syscall %ld", i, calls[i].number);
}

RUN_TESTS(cmocka_unit_test(the_search_for_uprobe_sites_can_open_no_other_file),
          cmocka_unit_test(calls_that_could_spread_a_compromise_are_refused),
          cmocka_unit_test(the_same_calls_pass_with_a_collectors_arguments))
