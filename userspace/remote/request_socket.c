// SPDX-License-Identifier: BSD-2-Clause
/* Both ends of the protocol between the gRPC server and its supervisor. */
#include "remote/request_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/os/local_socket.h"
#include "base/units.h"

/* Room in a reply for the protobuf fields around the capture. */
#define ENVELOPE_BYTES 4096

struct capture_reply {
    int32_t errnum;
    char failure[1024]; /* if empty, a descriptor comes with the reply */
};

struct error *request_socket_create(int channel_fd, int *request_fd)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(errno, "cannot make a socket for remote captures");
    AUTO_CLOSE int ours = ends[0], theirs = ends[1];

    if (fcntl(ours, F_SETFL, O_NONBLOCK) < 0 || !socket_send(channel_fd, "", 1, &theirs, 1))
        return error_system(errno, "cannot reach the gRPC server");
    *request_fd = take_fd(&ours);
    return NULL;
}

bool request_socket_read_request(int request_fd, struct capture_request *capture_request)
{
    return recv(request_fd, capture_request, sizeof(*capture_request), MSG_TRUNC) ==
           sizeof(*capture_request);
}

void capture_request_limit(struct capture_request *capture_request,
                           const struct remote_limits *limits, struct collector_request *request)
{
    if (capture_request->duration_ns > limits->max_duration_ns)
        snprintf(request->notice, sizeof(request->notice),
                 "A capture of %s was asked for, and this server allows %s.",
                 format_duration(capture_request->duration_ns).text,
                 format_duration(limits->max_duration_ns).text);
    capture_request->duration_ns = min_u64(capture_request->duration_ns, limits->max_duration_ns);
    request->max_bytes = max_u64(sub_sat(limits->max_bytes, ENVELOPE_BYTES), 1);
}

void request_socket_send_reply(int request_fd, struct error *error, int file_fd)
{
    struct capture_reply reply = {.errnum = error ? error->errnum : 0};

    if (error)
        snprintf(reply.failure, sizeof(reply.failure), "%s", error->message);
    /* Sending fails only if nobody is waiting for the reply. */
    socket_send(request_fd, &reply, sizeof(reply), &file_fd, error ? 0 : 1);
    error_destroy(error);
}

struct error *request_socket_send_request(int channel_fd,
                                          const struct capture_request *capture_request,
                                          int *request_fd)
{
    if (!socket_receive(channel_fd, &(char){0}, 1, request_fd, 1) ||
        !socket_send(*request_fd, capture_request, sizeof(*capture_request), NULL, 0))
        return error_new("the process that makes the recordings has ended");
    return NULL;
}

struct error *request_socket_read_reply(int request_fd, int *file_fd)
{
    struct capture_reply reply;
    /*
     * Peek first: socket_receive needs the number of descriptors, and a reply that reports a
     * failure has none.
     */
    bool has_failed =
        TEMP_FAILURE_RETRY(recv(request_fd, &reply, sizeof(reply), MSG_PEEK)) == sizeof(reply) &&
        reply.failure[0];

    if (!socket_receive(request_fd, &reply, sizeof(reply), file_fd, has_failed ? 0 : 1))
        return error_new("the capture ended unexpectedly (was its process killed, or out of "
                         "memory? try a shorter one)");
    if (!has_failed)
        return NULL;
    struct error *error = error_new("%.*s", (int)sizeof(reply.failure), reply.failure);

    error->errnum = reply.errnum;
    return error;
}
