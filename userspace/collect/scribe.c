// SPDX-License-Identifier: BSD-2-Clause
#include "collect/scribe.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/files.h"

#define PIPE_BYTES                                                                                 \
    (1 << 20) /* a whole chunk, so that a slow disk seldom holds the collector up                  \
               */

/* Holding the job's pipes or terminal would keep them open, and Ctrl-C must not reach us. */
static _Noreturn void copy(int pipe_fd, int capture_fd)
{
    static const int ignored[] = {SIGXFSZ, SIGTERM, SIGINT, SIGHUP};
    static char bytes[64 << 10];
    int failure = 0;

    for (size_t i = 0; i < ARRAY_LENGTH(ignored); i++)
        signal(ignored[i], SIG_IGN);
    setsid();
    prctl(PR_SET_NAME, "capture-scribe");
    if (dup2(pipe_fd, STDIN_FILENO) < 0 || dup2(capture_fd, STDOUT_FILENO) < 0)
        _exit(errno);
    closefrom(STDERR_FILENO);
    for (ssize_t size; !failure && (size = read(STDIN_FILENO, bytes, sizeof(bytes))) != 0;)
        failure = size < 0 ? errno : write_all(STDOUT_FILENO, bytes, (size_t)size);
    _exit(failure);
}

struct error *scribe_start(int capture_fd, pid_t *scribe, int *pipe_fd)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_system(errno, "cannot make a pipe for the capture");
    AUTO_CLOSE int reading = ends[0], writing = ends[1];

    fcntl(writing, F_SETPIPE_SZ, PIPE_BYTES);
    signal(SIGCHLD, SIG_DFL); /* if it was ignored, we would never learn the exit status */
    pid_t child = fork();

    if (child < 0)
        return error_system(errno, "cannot start a process to write the capture");
    if (child == 0)
        copy(reading, capture_fd);
    *scribe = child;
    *pipe_fd = take_fd(&writing);
    return NULL;
}

int scribe_finish(pid_t scribe)
{
    int status;

    if (TEMP_FAILURE_RETRY(waitpid(scribe, &status, 0)) != scribe)
        return errno;
    return WIFEXITED(status) ? WEXITSTATUS(status) : EPIPE;
}
