// SPDX-License-Identifier: BSD-2-Clause
/* Sums one process's allocations and releases of GPU memory into totals over time. */
#pragma once

#include "base/vector.h"
#include "capture/writer.h"
#include "formats/agent_ring.h"

#define AGENT_MEMORY_DEVICES 64

/* Set the first three, and zero the rest. */
struct agent_memory {
    struct capture_writer *writer;
    uint32_t pid;
    bool is_late; /* it may release what we never saw it allocate */

    VECTOR(struct agent_gpu_allocation) waiting; /* each thread's come in batches of their own */
    struct live_allocation *live;                /* only if it is late */
    struct device_total {
        int64_t bytes;
        struct reading {
            uint64_t time_ns;
            uint64_t bytes;
        } peak, last;
        uint64_t opened_ns; /* the first change that is yet to be written, or 0 */
    } devices[AGENT_MEMORY_DEVICES];
    uint64_t uncounted; /* allocations that there was no room to remember */
};

void agent_memory_deinit(struct agent_memory *memory);

/* False if it makes no sense. Its time is on our clock. */
bool agent_memory_add(struct agent_memory *memory, const struct agent_gpu_allocation *allocation);

/* Writes the totals that nothing is likely to change any more. UINT64_MAX writes all. */
void agent_memory_flush(struct agent_memory *memory, uint64_t now_ns);
