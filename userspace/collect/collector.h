// SPDX-License-Identifier: BSD-2-Clause
/*
 * The collector serves one recording for the process at the other end of a socket, and writes only
 * to the descriptor that it is handed. It loads the probes, leaves its privileges with a broker
 * (broker.h), and only then reads anything of a job's.
 *
 *   client                        collector
 *   collector_request + 2 fds ->
 *                              <- collector_reply: recording has begun
 *   collector_stop            ->
 *                              <- collector_reply: the capture is whole (sooner, if it is full)
 *                                 closes the socket once its probes are gone
 *
 * If the client dies, the collector writes out what it has, leaves the capture marked as cut short,
 * and exits.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "collect/proc/scope.h"
#include "collect/protocol/role.h"
#include "formats/agent_ring.h"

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

/*
 * Leaves the client's session and terminal, serves it, and returns an exit status. `no_sudo` is why
 * it could not be started through sudo, or NULL.
 */
int collector_run(int control_fd, bool is_verbose, const char *no_sudo);

/* The same, in a sandbox; see confinement.h. */
_Noreturn void collector_run_for_daemon(int control_fd);
