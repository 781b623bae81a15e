// SPDX-License-Identifier: BSD-2-Clause
/*
 * The messages between a collector and its client, over a SOCK_SEQPACKET socket.
 *
 *   client                        collector
 *   collector_request + 2 fds ->
 *                              <- collector_reply: recording has begun; a sampler adds the
 *                                 socket for its proxy (collect/proc/proc_proxy.h)
 *   collector_stop            ->
 *                              <- collector_reply: the capture is complete;
 *                                 sent without a collector_stop if the capture is full
 *                                 closes the socket after unloading its probes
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
    ROLE_MONITOR, /* the daemon's permanent recording, which rarely wakes and keeps little data */
    ROLE_DETAILED_CAPTURE, /* the daemon's short recording of one job; uses little memory */
};

/* Each of these is the total size of a recording's kernel rings. */
#define DEFAULT_BUFFER_BYTES (UINT64_C(32) << 20)
#define MAX_BUFFER_BYTES (UINT64_C(2) << 30)

#define SCOPE_MAX_PIDS 256

struct scope_request {
    uint32_t kind; /* enum scope */
    uint32_t pid_count;
    uint32_t pids[SCOPE_MAX_PIDS];
    char cgroup[PATH_MAX]; /* the cgroup's directory */
};

/* Sent with the capture's descriptor and the socket on which agents connect. */
struct collector_request {
    uint32_t level;
    uint32_t role; /* enum collector_role */
    uint32_t wants_no_probes;
    uint32_t requires_probes;
    uint32_t samples_densely;
    /* For SCOPE_COMMAND, the pid is a child of the client that has not yet called exec. */
    struct scope_request scope;
    uint64_t max_bytes;    /* 0 for no limit */
    uint64_t buffer_bytes; /* total size of the kernel rings; 0 for the default */
    char token[AGENT_TOKEN_BYTES];
    char title[256];      /* if empty, the title comes from the first process */
    char steps[48];       /* FIRST:LAST, if only those steps are wanted */
    char step_range[256]; /* the name of the range that marks steps; empty for the defaults */
    char step_function[256];
    /* The files in which to look for step_function before the command runs, one path per line. */
    char first_files[4096];
    char no_gpu_reason[1024]; /* why there will be no GPU data, or empty */
    char notice[512];         /* a notice to store in the capture, or empty */
};

struct collector_stop {
    uint32_t job_ended;
    uint32_t job_signal; /* a signal that killed the job, or that asked it to end; or 0 */
};

struct collector_reply {
    int32_t write_errno; /* the errno of a failed write to the capture, or 0 */
    char failure[512];   /* why the recording failed; empty on success */
    char notice[512];    /* a message to show the user immediately */
    uint32_t is_sampled; /* host tracing was wanted, but the probes did not load */
};
