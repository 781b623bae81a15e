// SPDX-License-Identifier: BSD-2-Clause
/* Finds the periods in which so many GPU records were lost that a busy GPU may look idle. */
#pragma once

#include "formats/records.h"
#include "model/period_set.h"

#define GPU_LOSS_COUNTERS 5

struct gpu_losses {
    struct period_set lossy_periods; /* the periods that lost many GPU records */

    uint64_t ops;                       /* GPU operations so far */
    uint64_t counts[GPU_LOSS_COUNTERS]; /* the latest value of each loss counter */
    struct {
        uint64_t time_ns;
        uint64_t ops;
    } ticks[2]; /* the latest first */
};

/* Accepts records of any kind, and ignores those that it does not need. */
void gpu_losses_push(struct gpu_losses *losses, const struct record *record);
void gpu_losses_deinit(struct gpu_losses *losses);
