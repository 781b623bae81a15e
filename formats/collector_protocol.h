// SPDX-License-Identifier: BSD-2-Clause
/*
 * The messages between a collector and its client, over a SOCK_SEQPACKET socket.
 *
 *   client                        collector
 *   collector_request + 2 fds ->
 *                              <- collector_reply: recording has begun
 *   collector_stop            ->
 *                              <- collector_reply: the capture is whole (sooner, if it is full)
 *                                 closes the socket once its probes are gone
 *
 * If the client dies, the collector writes out what it has, leaves the capture marked as cut short,
 * and exits. After a change here, raise CONTROL_PROTOCOL in control_protocol.h.
 */
#pragma once

#include <limits.h>
#include <stdint.h>

#include "formats/agent_ring.h"

enum collector_role {
    ROLE_RECORDING,
    ROLE_MONITOR,          /* the daemon's permanent recording: it wakes seldom and keeps little */
    ROLE_DETAILED_CAPTURE, /* the daemon's short recording of one job, which must use little memory
                            */
};

/* For all of a recording's rings together. */
#define DEFAULT_BUFFER_BYTES (UINT64_C(32) << 20)
#define MAX_BUFFER_BYTES (UINT64_C(2) << 30)

#define SCOPE_MAX_PIDS 256

struct scope_request {
    uint32_t kind; /* enum scope */
    uint32_t pid_count;
    uint32_t pids[SCOPE_MAX_PIDS];
    char cgroup[PATH_MAX]; /* its directory */
};

/* Sent with the capture's descriptor and the socket on which agents connect. */
struct collector_request {
    uint32_t level;
    uint32_t role; /* enum collector_role */
    uint32_t wants_no_probes;
    uint32_t requires_probes;
    uint32_t samples_densely;
    struct scope_request scope; /* a command is a child of the client that has not begun to run */
    uint64_t max_bytes;         /* 0 for no limit */
    uint64_t buffer_bytes;      /* of the kernel's rings together; 0 for the default */
    char token[AGENT_TOKEN_BYTES];
    char title[256]; /* empty: that of the first process */
    char steps[48];
    char step_range[256];
    char step_function[256];
    char first_files[4096]; /* where to seek it before the command runs; a path on each line */
    char no_gpu_reason[1024];
    char notice[512];
};

struct collector_stop {
    uint32_t job_ended;
};

struct collector_reply {
    int32_t write_errno; /* why the capture cannot be written, or 0 */
    char failure[512];   /* why there is no recording at all */
    char notice[512];    /* for the user to read at once */
};
