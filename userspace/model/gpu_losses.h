// SPDX-License-Identifier: BSD-2-Clause
/* When so many GPU records were lost that a gap between the rest need not be idleness. */
#pragma once

#include "formats/records.h"
#include "model/period_set.h"

#define GPU_LOSS_COUNTERS 5

struct gpu_losses {
    struct period_set holes;

    uint64_t ops;
    uint64_t counts[GPU_LOSS_COUNTERS];
    struct {
        uint64_t time_ns;
        uint64_t ops;
    } ticks[2]; /* the latest first */
};

/* Takes any record. */
void gpu_losses_push(struct gpu_losses *losses, const struct record *record);
void gpu_losses_deinit(struct gpu_losses *losses);
