// SPDX-License-Identifier: BSD-2-Clause
/*
 * How the gRPC server, which faces the network and has no privileges, gets recordings from its
 * supervisor. The supervisor is the daemon, or the process that a job spawns by calling
 * stallplane.server.start.
 *
 * The two share a socket, called the channel, from which the supervisor never reads. For each
 * capture that may run at once, the supervisor sends a "request socket" down the channel. A request
 * socket serves one capture, and is replaced when that capture has ended.
 *
 *   server                    supervisor
 *   capture_request      ->
 *   shutdown, or close   ->   ends the recording early
 *                        <-   capture_reply, with the file
 *
 * So a compromised server cannot choose a process, a path or a limit.
 */
#pragma once

#include "base/error.h"
#include "formats/collector_protocol.h"

struct remote_limits {
    uint64_t max_duration_ns;
    uint64_t max_bytes;    /* the largest reply */
    uint64_t max_captures; /* how many captures may run at once */
    /*
     * Returns an error if the peer of `socket_fd` is not allowed to capture. If this pointer is
     * NULL, the server accepts every caller.
     */
    struct error *(*check_caller)(void *context, int socket_fd);
    void *check_context;
};

/*
 * What a client asks for. The supervisor may grant less. The levels are the tracer levels of
 * TensorFlow's ProfilerOptions, not stallplane's.
 */
struct capture_request {
    uint64_t duration_ns;
    uint32_t host_level;
    uint32_t python_level;
    uint32_t device_level;
    uint32_t unused;
};

/* The next four functions are the supervisor's. Its end of a request socket never blocks. */

/* Creates a request socket, and sends its other end to the server. */
MUST_CHECK struct error *request_socket_create(int channel_fd, int *request_fd);

/* Returns false if the socket has been closed, or the message is not a request. */
bool request_socket_read_request(int request_fd, struct capture_request *capture_request);

/*
 * Limits the duration in `capture_request`, and sets the size limit in `request`. If the duration
 * was shortened, writes a notice into `request`.
 */
void capture_request_limit(struct capture_request *capture_request,
                           const struct remote_limits *limits, struct collector_request *request);

/*
 * If `error` is not NULL, sends it and destroys it. Otherwise sends `file_fd`, and leaves it open.
 * The server's child (capture_worker.h) also uses this function, to pass its reply to the server.
 */
void request_socket_send_reply(int request_fd, struct error *error, int file_fd);

/* The remaining functions are the server's. They block. */

/* Takes the next request socket from the channel, and sends the request on that socket. */
MUST_CHECK struct error *request_socket_send_request(int channel_fd,
                                                     const struct capture_request *capture_request,
                                                     int *request_fd);

/* The error's errnum is EALREADY if the job's own profiler is running. */
MUST_CHECK struct error *request_socket_read_reply(int request_fd, int *file_fd);
