// SPDX-License-Identifier: BSD-2-Clause
/* A recording from the user's side: its collector, its file, and that file's size bound. */
#pragma once

#include "recording/collector_client.h"
#include "recording/file_writer.h"

struct live_recording {
    struct collector_client collector;
    char agent_address[AGENT_ADDRESS_BYTES]; /* where the job's agents connect */
    int listener_fd;               /* the socket at agent_address, until the collector takes it */
    char token[AGENT_TOKEN_BYTES]; /* the secret that agents must present */

    char *logdir; /* logdir and capture_path are NULL for a capture in memory */
    char *capture_path;
    int capture_fd;
    uint64_t bound_bytes; /* size limit of the capture plus its XSpace; 0 for none */
    struct file_writer writer;
};

#define NO_LIVE_RECORDING                                                                          \
    {                                                                                              \
        .collector.control_fd = -1, .listener_fd = -1, .capture_fd = -1                            \
    }

/* Starts a collector, so call this before opening anything that it should not inherit. */
MUST_CHECK struct error *live_recording_init(struct live_recording *recording,
                                             const struct collector_choice *choice);
void live_recording_deinit(struct live_recording *recording);

/* Call one of these two functions to choose where the capture goes. */
MUST_CHECK struct error *live_recording_create_run(struct live_recording *recording,
                                                   const char *logdir, bool is_bounded);
MUST_CHECK struct error *live_recording_use_memory(struct live_recording *recording);

/* Fills in the request's token, and tells the collector to start. */
MUST_CHECK struct error *live_recording_start(struct live_recording *recording,
                                              struct collector_request *request,
                                              struct collector_reply *reply);
MUST_CHECK struct error *live_recording_stop(struct live_recording *recording, bool job_ended,
                                             struct collector_reply *reply);

/*
 * Whether free space has shrunk so much since the bound was set that the capture is now too large.
 * If so, the caller should stop the recording. Always false without a bound.
 */
bool live_recording_is_low_on_disk(const struct live_recording *recording);

/* Deletes the run's files, if a run was created. */
void live_recording_discard(struct live_recording *recording);
