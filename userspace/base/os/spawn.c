// SPDX-License-Identifier: BSD-2-Clause
/* Forking, and setting up a child's descriptors and signals. */
#include "base/os/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/files.h"

static bool was_ignoring_sigchld;

/* While SIGCHLD is ignored, children leave no exit status. */
static void stop_ignoring_sigchld(void)
{
    struct sigaction action;

    if (sigaction(SIGCHLD, NULL, &action) == 0 && action.sa_handler == SIG_IGN) {
        was_ignoring_sigchld = true;
        signal(SIGCHLD, SIG_DFL);
    }
}

struct error *spawn(const char *what, unsigned flags, pid_t *pid, int *socket_fd)
{
    pid_t parent = getpid();
    int ends[2] = {-1, -1};

    if (socket_fd && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(errno, "cannot make a socket for %s", what);
    AUTO_CLOSE int parent_fd = ends[0], child_fd = ends[1];

    stop_ignoring_sigchld();
    pid_t child = fork();

    if (child < 0)
        return error_system(errno, "cannot start %s", what);
    if (!child && (flags & SPAWN_DIES_WITH_PARENT) &&
        (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent))
        _exit(EXIT_FAILURE);
    if (!child && (flags & SPAWN_IS_JOB) && was_ignoring_sigchld)
        signal(SIGCHLD, SIG_IGN);
    if (socket_fd)
        *socket_fd = take_fd(child ? &parent_fd : &child_fd);
    *pid = child;
    return NULL;
}

struct error *go_into_background(void)
{
    pid_t child = 0;
    struct error *error = spawn("a process in the background", 0, &child, NULL);

    if (child)
        _exit(EXIT_SUCCESS);
    return error;
}

bool keep_only_descriptors(const int *fds, size_t count, int first_fd)
{
    int moved[MAX_KEPT_DESCRIPTORS];

    if (count > MAX_KEPT_DESCRIPTORS)
        return false;
    /* Copy them above the target range first, so that no dup2 overwrites one still to be moved. */
    for (size_t i = 0; i < count; i++)
        moved[i] = fcntl(fds[i], F_DUPFD, first_fd + (int)count);
    for (size_t i = 0; i < count; i++)
        if (dup2(moved[i], first_fd + (int)i) < 0)
            return false;
    closefrom(first_fd + (int)count);
    return true;
}

bool replace_with_null(int fd)
{
    AUTO_CLOSE int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);

    return dup2(null_fd, fd) >= 0;
}

void ignore_job_signals(void)
{
    static const int ignored[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGXFSZ};

    for (size_t i = 0; i < ARRAY_LENGTH(ignored); i++)
        signal(ignored[i], SIG_IGN);
}
