// SPDX-License-Identifier: BSD-2-Clause
/* Waits for attached processes to end. */
#include "recording/targets.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "base/clock.h"
#include "base/files.h"
#include "collect/proc/procfs.h"

static struct error *add_target(struct targets *targets, uint32_t pid)
{
    struct process_watch watch;
    uint32_t process = process_of_thread(pid);

    if (process && process != pid)
        return error_new("%u is a thread, not a process (give --pid %u)", pid, process);
    int errnum = process_watch_init(&watch, pid);

    if (errnum == ESRCH)
        return error_new("there is no process %u in this PID namespace (a container numbers its "
                         "own: give the id that ps shows where stallplane runs)",
                         pid);
    if (errnum)
        return error_system(errnum, "cannot open process %u", pid);
    vector_push(&targets->processes, watch);
    return NULL;
}

struct error *targets_init(struct targets *targets, const struct scope_request *scope)
{
    static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    sigset_t signals;

    for (size_t i = 0; i < scope->pid_count; i++) {
        struct error *error = add_target(targets, scope->pids[i]);

        if (error)
            return error;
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
    vector_for_each (watch, &targets->processes)
        process_watch_deinit(watch);
    vector_deinit(&targets->processes);
    close_indirect(&targets->signal_fd);
}

bool targets_wait(struct targets *targets, uint64_t deadline_ns, int watched_fd)
{
    for (uint64_t left_ns; !targets->have_ended;) {
        /* The wait lasts until every process has ended, so polling one at a time is enough. */
        struct process_watch last =
            targets->processes.count ? *vector_last(&targets->processes) : NO_PROCESS_WATCH;
        struct pollfd fds[] = {
            {.fd = targets->signal_fd, .events = POLLIN},
            {.fd = watched_fd, .events = POLLIN},
        };

        left_ns = sub_sat(deadline_ns, monotonic_ns());
        if (!left_ns)
            return true;
        process_watch_poll(&last, fds, ARRAY_LENGTH(fds),
                           (int)min_u64(left_ns / MILLISECOND + 1, INT_MAX));
        if (process_watch_has_ended(&last)) {
            process_watch_deinit(&last);
            targets->have_ended = --targets->processes.count == 0;
        } else if (fds[0].revents || fds[1].revents) {
            break;
        }
    }
    return false;
}
