// SPDX-License-Identifier: BSD-2-Clause
/*
 * The collector: the one process that may hold privileges. It serves one recording for the process
 * at the other end of a socket, and writes only to the descriptor that it is handed.
 *
 *   client                        collector
 *   collector_request + 2 fds ->
 *                              <- collector_reply: recording has begun
 *   collector_stop            ->
 *                              <- collector_reply: the capture is whole (sooner, if writing fails)
 *                                 closes the socket once its probes are gone
 *
 * If the client dies, the collector writes out what it has, leaves the capture marked as cut short,
 * and exits.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "formats/agent_ring.h"

/* Sent with the capture's descriptor and the socket on which agents connect. */
struct collector_request {
    uint32_t level;
    uint32_t job_pid; /* a child of the client that has not begun to run */
    char token[AGENT_TOKEN_BYTES];
    char title[256];
    char step_range[256];
    char no_gpu_reason[512];
    char notice[512];
};

struct collector_stop {
    uint32_t job_ended;
};

struct collector_reply {
    int32_t write_errno; /* why the capture cannot be written, or 0 */
    char no_probes_reason[512];
};

/* Leaves the client's session and terminal, serves it, and returns an exit status. */
int collector_run(int control_fd, bool is_verbose);
