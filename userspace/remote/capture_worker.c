// SPDX-License-Identifier: BSD-2-Clause
#include "remote/capture_worker.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "remote/profile_reply.h"

#define SERVER_FD 3
#define CHANNEL_FD 4

/* The server's connections and its port must close when it closes them. */
static bool keep_only(int server_fd, int channel_fd)
{
    server_fd = fcntl(server_fd, F_DUPFD, CHANNEL_FD + 1);
    channel_fd = fcntl(channel_fd, F_DUPFD, CHANNEL_FD + 1);
    if (server_fd < 0 || channel_fd < 0 || dup2(server_fd, SERVER_FD) < 0 ||
        dup2(channel_fd, CHANNEL_FD) < 0)
        return false;
    closefrom(CHANNEL_FD + 1);
    return true;
}

static struct error *await_capture(const struct capture_order *order, int *capture_fd)
{
    AUTO_CLOSE int line_fd = -1;
    struct error *error = capture_line_order(CHANNEL_FD, order, &line_fd);
    struct pollfd fds[] = {{line_fd, POLLIN}, {SERVER_FD, POLLIN}};

    if (error)
        return error;
    TEMP_FAILURE_RETRY(poll(fds, ARRAY_LENGTH(fds), -1));
    shutdown(line_fd, SHUT_WR);
    return capture_line_collect(line_fd, capture_fd);
}

static void work(const struct profile_request *request, uint64_t max_bytes)
{
    AUTO_CLOSE int capture_fd = -1, reply_fd = -1;
    struct error *error = await_capture(&request->order, &capture_fd);

    error = error ?: profile_reply_from_capture(capture_fd, request->form, max_bytes, &reply_fd);
    capture_line_deliver(SERVER_FD, error, reply_fd);
}

struct error *capture_worker_init(struct capture_worker *worker, int channel_fd,
                                  const struct profile_request *request, uint64_t max_bytes)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(errno, "cannot make a socket for the capture");
    AUTO_CLOSE int ours = ends[0], theirs = ends[1];
    pid_t server = getpid(), pid = fork();

    if (pid < 0)
        return error_system(errno, "cannot start a process for the capture");
    if (pid == 0) {
        (void)signal(SIGTERM, SIG_IGN); /* the server says when to end */
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == server &&
            keep_only(theirs, channel_fd))
            work(request, max_bytes);
        _exit(EXIT_SUCCESS);
    }
    *worker = (struct capture_worker){pid, take_fd(&ours)};
    return NULL;
}

void capture_worker_deinit(struct capture_worker *worker)
{
    if (!worker->pid)
        return;
    kill(worker->pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(worker->pid, NULL, 0));
    close(worker->fd);
    worker->pid = 0;
}

void capture_worker_hurry(struct capture_worker *worker)
{
    shutdown(worker->fd, SHUT_WR);
}
