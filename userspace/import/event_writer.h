// SPDX-License-Identifier: BSD-2-Clause
/* Writes a profile's events to a capture, as records. */
#pragma once

#include "capture/writer.h"
#include "import/profile.h"

typedef VECTOR(struct period) period_list;

/* How a profile maps into a capture. All periods are on the capture's clock. */
struct placement {
    uint32_t pid;
    uint64_t shift_ns;        /* added to the profile's times, modulo 2^64 */
    struct period bounds;     /* events outside this are left out */
    bool has_recorded_steps;  /* the capture has steps in this period, so write no marks */
    period_list recorded_gpu; /* borrowed; periods whose GPU work the capture already has */

    /* write_profile_events adds to these two counts. */
    uint64_t outside_events; /* events that were left out because of `bounds` */
    uint64_t gpu_ops;
};

/* Every track that has events must have a tid. Adds to the profile's loss counters. */
MUST_CHECK struct error *write_profile_events(struct profile *profile, struct placement *placement,
                                              struct capture_writer *writer);

/* Returns the profile's period on the capture's clock, clipped to the bounds. */
struct period period_in_capture(const struct profile *profile, const struct placement *placement);

void write_profile_rank(const struct profile *profile, uint32_t pid, uint64_t time_ns,
                        struct capture_writer *writer);
void write_gpu_status(struct capture_writer *writer, uint64_t time_ns,
                      struct gpu_status_record status);
void write_import_losses(struct capture_writer *writer, uint64_t time_ns,
                         const uint64_t losses[IMPORT_LOSSES]);

/* Returns IMPORT_LOSSES if `counter` is not one of the import's loss counters. */
enum import_loss import_loss_from_name(const char *counter);
