// SPDX-License-Identifier: BSD-2-Clause
/* Waits, through pidfds, for attached processes to end. */
#include "recording/targets.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/files.h"
#include "collect/proc/procfs.h"

static struct error *explain_open_failure(uint32_t pid, int errnum)
{
    uint32_t process = process_of_thread(pid);

    if (process && process != pid)
        return error_new("%u is a thread, not a process (give --pid %u)", pid, process);
    if (errnum == ESRCH)
        return error_new("there is no process %u in this PID namespace (a container numbers its "
                         "own: give the id that ps shows where stallplane runs)",
                         pid);
    return error_system(errnum, "cannot open process %u", pid);
}

struct error *targets_init(struct targets *targets, const struct scope_request *scope)
{
    static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    sigset_t signals;

    for (size_t i = 0; i < scope->pid_count; i++) {
        int fd = (int)syscall(SYS_pidfd_open, scope->pids[i], 0);

        if (fd < 0)
            return explain_open_failure(scope->pids[i], errno);
        vector_push(&targets->process_fds, fd);
    }
    sigemptyset(&signals);
    for (size_t i = 0; i < ARRAY_LENGTH(stop_signals); i++)
        sigaddset(&signals, stop_signals[i]);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    targets->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    return targets->signal_fd < 0 ? error_system(errno, "cannot prepare for signals") : NULL;
}

void targets_deinit(struct targets *targets)
{
    vector_for_each (fd, &targets->process_fds)
        close(*fd);
    vector_deinit(&targets->process_fds);
    close_indirect(&targets->signal_fd);
}

bool targets_wait(struct targets *targets, uint64_t deadline_ns, int watched_fd)
{
    for (uint64_t left_ns; !targets->have_ended;) {
        size_t count = targets->process_fds.count;
        /* The wait lasts until every process has ended, so polling one at a time is enough. */
        struct pollfd fds[] = {
            {.fd = targets->signal_fd, .events = POLLIN},
            {.fd = watched_fd, .events = POLLIN},
            {.fd = count ? *vector_last(&targets->process_fds) : -1, .events = POLLIN},
        };

        left_ns = sub_sat(deadline_ns, monotonic_ns());
        if (!left_ns)
            return true;
        poll(fds, ARRAY_LENGTH(fds), (int)min_u64(left_ns / MILLISECOND + 1, INT_MAX));
        if (fds[2].revents) {
            close(fds[2].fd);
            targets->process_fds.count--;
            targets->have_ended = targets->process_fds.count == 0;
        } else if (fds[0].revents || fds[1].revents) {
            break;
        }
    }
    return false;
}
