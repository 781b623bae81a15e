// SPDX-License-Identifier: BSD-2-Clause
/* Runs an analysis in a child process with a memory limit. */
#include "cli/analysis_process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/os/spawn.h"
#include "base/progress.h"
#include "collect/proc/cgroup_limits.h"

/*
 * Interrupts are ignored until this long has passed without one, so that the Ctrl-C that ended the
 * job does not also cancel the summary.
 */
#define INTERRUPT_QUIET_MS 500
#define AWAIT_RECORDING_MS 250
/*
 * A running job's memory may grow at any moment, so the analysis gives up unless its cgroup's
 * unused memory is at least this many times the analysis's own size.
 */
#define MIN_HEADROOM_FACTOR 4
#define EXIT_GAVE_UP 2 /* above ANALYSIS_TRUE, so the parent reports ANALYSIS_DIED */

/* The size of this process's data and stack: the sixth field of /proc/self/statm. */
static uint64_t data_bytes(void)
{
    AUTO_FCLOSE FILE *statm = fopen("/proc/self/statm", "re");
    char line[256], *at = statm ? fgets(line, sizeof(line), statm) : NULL;
    uint64_t pages = 0;

    for (int field = 1; at && field <= 6; field++)
        pages = strtoull(at, &at, 10);
    return pages * (uint64_t)getpagesize();
}

/*
 * Makes this process the OOM killer's first choice, and lets it grow by only half of its cgroup's
 * unused memory, or 7/8 of it once the job has ended. The OOM score alone is not enough, because
 * Kubernetes kills the whole container if any of its processes is OOM-killed.
 */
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

void analysis_start(struct analysis_process *process, bool (*work)(void *context), void *context,
                    bool has_job_ended)
{
    *process = (struct analysis_process){.pid = -1, .fd = -1, .has_job_ended = has_job_ended};
    error_destroy(spawn("the analysis", SPAWN_DIES_WITH_PARENT, &process->pid, &process->fd));
    if (process->pid != 0)
        return;
    limit_memory(has_job_ended);
    _exit(work(context) ? ANALYSIS_TRUE : ANALYSIS_FALSE);
}

bool analysis_await_recording(struct analysis_process *process)
{
    struct pollfd parent = {.fd = process->fd, .events = POLLIN};

    if (poll(&parent, 1, AWAIT_RECORDING_MS) > 0) {
        recv(process->fd, &process->has_job_ended, sizeof(process->has_job_ended), 0);
        return false;
    }
    if (memory_headroom_bytes() / MIN_HEADROOM_FACTOR < data_bytes())
        _exit(EXIT_GAVE_UP);
    return true;
}

/* Returns false at an interrupt, and true when the child has closed `child_fd`. */
static bool await_child(int child_fd, struct job *job, int interrupt_fd)
{
    struct pollfd fds[] = {{.fd = child_fd, .events = POLLIN},
                           {.fd = interrupt_fd, .events = POLLIN}};
    struct signalfd_siginfo info;

    for (bool may_interrupt = false;;) {
        if (job)
            job_poll(job);
        int ready = poll(fds, ARRAY_LENGTH(fds), INTERRUPT_QUIET_MS);

        if (ready > 0 && (fds[0].revents || may_interrupt))
            return fds[0].revents;
        while (ready > 0 && read(interrupt_fd, &info, sizeof(info)) > 0)
            continue;
        may_interrupt |= !ready && (!job || job->has_ended);
    }
}

/* Returns the child's wait status, or -1. */
static int reap(struct analysis_process *process)
{
    int status = -1;

    if (process->pid > 0)
        TEMP_FAILURE_RETRY(waitpid(process->pid, &status, 0));
    close_indirect(&process->fd);
    process->pid = 0;
    return status;
}

enum analysis_outcome analysis_wait(struct analysis_process *process, struct job *job,
                                    int interrupt_fd)
{
    bool has_job_ended = job && job->has_ended;

    send(process->fd, &has_job_ended, sizeof(has_job_ended), MSG_NOSIGNAL);
    bool was_interrupted = process->pid > 0 && !await_child(process->fd, job, interrupt_fd);

    if (was_interrupted)
        kill(process->pid, SIGKILL);
    int status = reap(process);

    if (WIFEXITED(status) && WEXITSTATUS(status) <= ANALYSIS_TRUE)
        return WEXITSTATUS(status);
    progress_erase_after_child();
    return was_interrupted ? ANALYSIS_INTERRUPTED : ANALYSIS_DIED;
}

void analysis_cancel(struct analysis_process *process)
{
    if (process->pid > 0)
        kill(process->pid, SIGKILL);
    if (process->pid)
        reap(process);
}
