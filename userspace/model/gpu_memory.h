// SPDX-License-Identifier: BSD-2-Clause
/* Each process's use of each device's memory over time. */
#pragma once

#include "model/observer.h"

struct gpu_memory_curve {
    uint32_t pid;
    uint32_t device;
    enum gpu_memory_source source;
    struct gpu_memory_use first, last, peak; /* each figure in `peak` is a separate maximum */

    /* Time is cut into slices, and each slice keeps its highest point, so peaks are never lost. */
    VECTOR(struct gpu_memory_use) points;
    uint64_t slice_ns;
};

struct gpu_memory {
    VECTOR(struct gpu_memory_curve) curves;
};

void gpu_memory_deinit(struct gpu_memory *memory);

/* Returns the process's current use, summed over all its devices. */
struct gpu_memory_use gpu_memory_push(struct gpu_memory *memory, uint64_t time_ns,
                                      const struct gpu_memory_record *record);

/* The most useful figure: the memory that tensors occupy if known, or else the memory held. */
static inline uint64_t gpu_memory_occupied_bytes(const struct gpu_memory_use *use)
{
    return use->has_used ? use->used_bytes : use->held_bytes;
}
