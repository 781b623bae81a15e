// SPDX-License-Identifier: BSD-2-Clause
/*
 * A child of the server that orders one recording, waits for it and makes the reply. The server
 * goes on answering meanwhile, and does not grow by what the analysis takes.
 */
#pragma once

#include <sys/types.h>

#include "remote/profile_request.h"

struct capture_worker {
    pid_t pid; /* 0 if there is none */
    int fd;    /* becomes readable, for request_socket_read_reply, with the reply */
};

MUST_CHECK struct error *capture_worker_init(struct capture_worker *worker, int channel_fd,
                                             const struct profile_request *request,
                                             uint64_t max_bytes);

/* If it is still at work, that ends its recording too. */
void capture_worker_deinit(struct capture_worker *worker);

/* Has it reply with what has been recorded so far. */
void capture_worker_stop_early(struct capture_worker *worker);
