// SPDX-License-Identifier: BSD-2-Clause
/* Writes a profile's events into a capture, as records. */
#pragma once

#include "capture/writer.h"
#include "import/profile.h"

typedef VECTOR(struct period) period_list;

/* Where a profile goes in a capture, and how much of it. Periods are on the capture's clock. */
struct placement {
    uint32_t pid;
    uint64_t shift_ns;    /* from the profile's clock; it may wrap round */
    struct period bounds; /* what lies outside is left out */
    bool has_own_steps;
    period_list own_gpu; /* borrowed: when the capture has the process's GPU work already */

    /* What transcribe did. */
    uint64_t outside_events;
    uint64_t gpu_ops;
};

/* Each of the profile's tracks that has events must have its tid. Adds to the profile's losses. */
MUST_CHECK struct error *transcribe(struct profile *profile, struct placement *placement,
                                    struct capture_writer *writer);

/* The profile's period on the capture's clock, within the bounds. */
struct period placed_period(const struct profile *profile, const struct placement *placement);

void add_import_losses(struct capture_writer *writer, uint64_t time_ns,
                       const uint64_t losses[IMPORT_LOSSES]);

/* IMPORT_LOSSES for the counter of any other loss. */
enum import_loss import_loss_named(const char *counter);
