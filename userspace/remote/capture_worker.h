// SPDX-License-Identifier: BSD-2-Clause
/*
 * A capture worker is a child process of the gRPC server. It requests one recording, waits for it
 * and builds the reply. The server keeps answering calls meanwhile, and the analysis's memory is
 * freed with the child.
 */
#pragma once

#include <sys/types.h>

#include "remote/profile_request.h"

struct capture_worker {
    pid_t pid; /* 0 if no worker is running */
    int fd;    /* becomes readable when request_socket_read_reply can read the reply */
};

/* Forks the worker. `channel_fd` comes from the supervisor, and `max_bytes` limits the reply. */
MUST_CHECK struct error *capture_worker_init(struct capture_worker *worker, int channel_fd,
                                             const struct profile_request *request,
                                             uint64_t max_bytes);

/* Kills the worker, which also ends its recording. */
void capture_worker_deinit(struct capture_worker *worker);

/* Makes the worker reply with what has been recorded so far. */
void capture_worker_stop_early(struct capture_worker *worker);
