// SPDX-License-Identifier: BSD-2-Clause
#include "cli/analysis_process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/progress.h"
#include "collect/memory_headroom.h"

/* The Ctrl-C that ended the job, or one just after it, is not meant for the summary. */
#define QUIET_MS 500

static uint64_t data_bytes(void)
{
    AUTO_FCLOSE FILE *statm = fopen("/proc/self/statm", "re");
    char line[256], *at = statm ? fgets(line, sizeof(line), statm) : NULL;
    uint64_t pages = 0;

    for (int field = 1; at && field <= 6; field++)
        pages = strtoull(at, &at, 10);
    return pages * (uint64_t)getpagesize();
}

/* The OOM score is not enough: Kubernetes kills the whole container at any OOM kill. */
static void limit_memory(bool has_job_ended)
{
    AUTO_CLOSE int score_fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    uint64_t spare_bytes = memory_headroom_bytes();
    struct rlimit limit;

    write_all(score_fd, "1000", 4);
    if (spare_bytes == UINT64_MAX || getrlimit(RLIMIT_DATA, &limit) < 0)
        return;
    spare_bytes -= spare_bytes / (has_job_ended ? 8 : 2);
    limit.rlim_cur = min_u64(limit.rlim_cur, data_bytes() + spare_bytes);
    setrlimit(RLIMIT_DATA, &limit);
}

/* Returns false at an interrupt, and true when the child has closed `child_fd`. */
static bool await_child(int child_fd, struct job *job, int interrupt_fd)
{
    struct pollfd fds[] = {{child_fd, POLLIN}, {interrupt_fd, POLLIN}};
    struct signalfd_siginfo info;

    for (bool may_interrupt = false;;) {
        if (job)
            job_poll(job);
        int ready = poll(fds, ARRAY_LENGTH(fds), QUIET_MS);

        if (ready > 0 && (fds[0].revents || may_interrupt))
            return fds[0].revents;
        while (ready > 0 && read(interrupt_fd, &info, sizeof(info)) > 0)
            continue;
        may_interrupt |= !ready && (!job || job->has_ended);
    }
}

enum analysis_outcome analyse_apart(bool (*work)(void *context), void *context, struct job *job,
                                    int interrupt_fd)
{
    pid_t parent = getpid();
    int ends[2], status;

    if (pipe2(ends, O_CLOEXEC) < 0)
        return ANALYSIS_DIED;
    AUTO_CLOSE int reading = ends[0];

    signal(SIGCHLD, SIG_DFL); /* if it was ignored, we would never learn the exit status */
    pid_t child = fork();

    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        limit_memory(job && job->has_ended);
        _exit(getppid() == parent && work(context) ? ANALYSIS_TRUE : ANALYSIS_FALSE);
    }
    close(ends[1]);
    if (child < 0)
        return ANALYSIS_DIED;
    bool was_interrupted = !await_child(reading, job, interrupt_fd);

    if (was_interrupted)
        kill(child, SIGKILL);
    bool has_answered = TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child &&
                        WIFEXITED(status) && WEXITSTATUS(status) <= ANALYSIS_TRUE;

    if (has_answered)
        return WEXITSTATUS(status);
    progress_wipe_for_child();
    return was_interrupted ? ANALYSIS_INTERRUPTED : ANALYSIS_DIED;
}
