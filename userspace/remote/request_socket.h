// SPDX-License-Identifier: BSD-2-Clause
/*
 * How the server, which faces the network and has no privileges, gets recordings from its keeper:
 * the daemon, or the process that server.start leaves beside a job.
 *
 * The keeper puts one line, a socket, into their channel for each capture that may run at once, and
 * reads nothing from the channel. A line serves one capture, and is replaced when that has ended.
 *
 *   server                  keeper
 *   capture_request       ->
 *   shutdown, or close  ->  to end it early
 *                       <-  capture_reply, with the file
 *
 * So a server that has been taken over can choose no process, path or limit.
 */
#pragma once

#include "base/error.h"
#include "formats/collector_protocol.h"

struct remote_limits {
    uint64_t max_duration_ns;
    uint64_t max_bytes;    /* of a reply */
    uint64_t max_captures; /* at once */
    /* For the server. Says why the caller on this socket may not capture; NULL lets anyone. */
    struct error *(*check_caller)(void *context, int socket_fd);
    void *check_context;
};

/* A wish. The levels are those of ProfilerOptions. */
struct capture_request {
    uint64_t duration_ns;
    uint32_t host_level;
    uint32_t python_level;
    uint32_t device_level;
    uint32_t unused;
};

/* The keeper's side. Its end of a line never blocks. */

MUST_CHECK struct error *request_socket_create(int channel_fd, int *request_fd);

/* False if the line has been closed, or the message is no order. */
bool request_socket_read_request(int request_fd, struct capture_request *capture_request);

/* Holds the order to the limits, and has the recording say so if it was shortened. */
void capture_request_limit(struct capture_request *capture_request,
                           const struct remote_limits *limits, struct collector_request *request);

/* Takes the error. Without one, lends the file. It also serves a worker, to hand over its reply. */
void request_socket_send_reply(int request_fd, struct error *error, int file_fd);

/* The server's side. These block. */

MUST_CHECK struct error *request_socket_send_request(int channel_fd,
                                                     const struct capture_request *capture_request,
                                                     int *request_fd);

/* The error's number is EALREADY if the job's own profiler is in the way. */
MUST_CHECK struct error *request_socket_read_reply(int request_fd, int *file_fd);
