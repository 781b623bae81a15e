// SPDX-License-Identifier: BSD-2-Clause
/* Forks the worker, and runs its side of a capture. */
#include "remote/capture_worker.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/os/spawn.h"
#include "remote/profile_reply.h"

#define SERVER_FD 3  /* the worker's socket to the gRPC server, its parent */
#define CHANNEL_FD 4 /* the channel from the supervisor; see request_socket.h */

/*
 * Requests a recording and waits for it. The server can end it early, by shutting down its end of
 * SERVER_FD.
 */
static struct error *await_capture(const struct capture_request *capture, int *capture_fd)
{
    AUTO_CLOSE int request_fd = -1;
    struct error *error = request_socket_send_request(CHANNEL_FD, capture, &request_fd);
    struct pollfd fds[] = {
        {.fd = request_fd, .events = POLLIN},
        {.fd = SERVER_FD, .events = POLLIN},
    };

    if (error)
        return error;
    TEMP_FAILURE_RETRY(poll(fds, ARRAY_LENGTH(fds), -1));
    shutdown(request_fd, SHUT_WR);
    return request_socket_read_reply(request_fd, capture_fd);
}

static void run_worker(const struct profile_request *request, uint64_t max_bytes)
{
    AUTO_CLOSE int capture_fd = -1, reply_fd = -1;
    struct error *error = await_capture(&request->capture, &capture_fd);

    if (!error)
        error = profile_reply_from_capture(capture_fd, request->form, max_bytes, &reply_fd);
    request_socket_send_reply(SERVER_FD, error, reply_fd);
}

struct error *capture_worker_init(struct capture_worker *worker, int channel_fd,
                                  const struct profile_request *request, uint64_t max_bytes)
{
    struct error *error =
        spawn("a process for the capture", SPAWN_DIES_WITH_PARENT, &worker->pid, &worker->fd);

    if (error || worker->pid)
        return error;
    (void)signal(SIGTERM, SIG_IGN); /* the server decides when the worker ends */
    /* Close the inherited connections and port, or they would outlast the server's own copies. */
    if (keep_only_descriptors((int[]){worker->fd, channel_fd}, 2, SERVER_FD))
        run_worker(request, max_bytes);
    _exit(EXIT_SUCCESS);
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

void capture_worker_stop_early(struct capture_worker *worker)
{
    shutdown(worker->fd, SHUT_WR);
}
