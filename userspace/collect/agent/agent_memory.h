// SPDX-License-Identifier: BSD-2-Clause
/* Sums one process's allocations and frees of GPU memory into totals over time. */
#pragma once

#include "base/vector.h"
#include "capture/writer.h"
#include "formats/agent_ring.h"

#define AGENT_MEMORY_DEVICES 64

/* Set the first three members, and zero the rest. */
struct agent_memory {
    struct capture_writer *writer;
    uint32_t pid;
    bool is_late; /* tracing began late, so some frees have no known allocation */

    /*
     * Changes that are not yet in the totals. They arrive out of order, because each thread sends
     * several at a time.
     */
    VECTOR(struct agent_gpu_allocation) waiting;
    struct live_allocation *live; /* the allocations not yet freed; tracked only if `is_late` */
    struct device_total {
        int64_t bytes;
        struct reading {
            uint64_t time_ns;
            uint64_t bytes;
        } peak, last;             /* the highest and the latest total among the unwritten changes */
        uint64_t window_start_ns; /* time of the first unwritten change, or 0 */
    } devices[AGENT_MEMORY_DEVICES];
    uint64_t uncounted; /* the number of allocations that did not fit in `live` */
};

void agent_memory_deinit(struct agent_memory *memory);

/* Returns false if the allocation is invalid. Its time must be on the collector's clock. */
bool agent_memory_add(struct agent_memory *memory, const struct agent_gpu_allocation *allocation);

/*
 * Writes the totals that are old enough to be unlikely to change. A `now_ns` of UINT64_MAX writes
 * all of them.
 */
void agent_memory_flush(struct agent_memory *memory, uint64_t now_ns);
