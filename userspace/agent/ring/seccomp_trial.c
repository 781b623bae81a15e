// SPDX-License-Identifier: BSD-2-Clause
/* Tests the agent's syscalls in a child process when the job has added a seccomp filter. */
#include "agent/ring/seccomp_trial.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/ring/old_glibc.h"
#include "formats/seccomp_filters.h"

/*
 * Filters can only be added, so their count identifies the set. A forked child inherits both the
 * filters and these results.
 */
static unsigned long checked_filter_count;
static bool is_forbidden;

/* Uses only syscalls that loading this library already needed. */
static unsigned long count_filters(void)
{
    static char status[PROC_STATUS_BYTES]; /* the caller's stack may be small */
    int fd = open("/proc/thread-self/status", O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return 0;
    ssize_t size = read(fd, status, sizeof(status) - 1);

    close(fd);
    status[size > 0 ? size : 0] = '\0';
    return seccomp_filters_in(status);
}

/* A raw clone with no exit signal runs no fork handlers, and the job's own waits do not see it. */
static bool child_survives(void (*make_syscalls)(void))
{
    sigset_t all, previous;
    int status = 0;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pid_t child = (pid_t)syscall(SYS_clone, 0, NULL, NULL, NULL, NULL);

    if (child == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        make_syscalls();
        _exit(0);
    }
    bool has_survived =
        child > 0 && waitpid(child, &status, (int)__WCLONE) == child && WIFEXITED(status);

    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return has_survived;
}

bool seccomp_permits(void (*make_syscalls)(void))
{
    if (is_forbidden)
        return false;
    unsigned long filters = count_filters();

    if (filters <= checked_filter_count)
        return true;
    const char *inherited = getenv(SECCOMP_ENVIRONMENT);

    if (!inherited || filters > strtoul(inherited, NULL, 10))
        is_forbidden = !child_survives(make_syscalls);
    checked_filter_count = filters;
    return !is_forbidden;
}
