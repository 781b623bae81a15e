// SPDX-License-Identifier: BSD-2-Clause
/* What each process has had of each device's memory. */
#pragma once

#include "model/observer.h"

struct gpu_memory_curve {
    uint32_t pid;
    uint32_t device;
    enum gpu_memory_source source;
    struct gpu_memory_use first, last, peak; /* each of the peak's figures is its own highest */

    /* Time is cut into slices, and each keeps its highest point: the peak survives. */
    VECTOR(struct gpu_memory_use) points;
    uint64_t slice_ns;
};

struct gpu_memory {
    VECTOR(struct gpu_memory_curve) curves;
};

void gpu_memory_deinit(struct gpu_memory *memory);

/* Returns what the process now has of all its devices. */
struct gpu_memory_use gpu_memory_push(struct gpu_memory *memory, uint64_t time_ns,
                                      const struct gpu_memory_record *record);

/* The figure that tells most: what tensors occupy, where that is known. */
static inline uint64_t gpu_memory_height(const struct gpu_memory_use *use)
{
    return use->has_used ? use->used_bytes : use->held_bytes;
}
