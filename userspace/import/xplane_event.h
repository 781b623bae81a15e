// SPDX-License-Identifier: BSD-2-Clause
/* What the events of an XSpace mean. xplane_trace.c finds them, and their names and stats. */
#pragma once

#include "import/profile.h"

#define JITTED_CALL "PjitFunction("

/* The stats that we read, of planes and of events. */
enum xstat {
    XSTAT_OTHER,
    XSTAT_STEP_NUMBER,
    XSTAT_STEP_NAME,
    XSTAT_GROUP,
    XSTAT_ELEMENT_SIZE,
    XSTAT_CORRELATION,
    XSTAT_KERNEL_DETAILS,
    XSTAT_COPY_DETAILS,
    XSTAT_MEMSET_DETAILS,
    XSTAT_GRAPH,
    XSTAT_TF_OP,
    XSTAT_HLO_OP,
    XSTAT_ALLOCATOR,
    XSTAT_BYTES_ALLOCATED,
    XSTAT_BYTES_RESERVED,
    XSTAT_BYTES_AVAILABLE,
    XSTAT_START_TIME,
    XSTAT_PROCESS,
    XSTAT_JAX_VERSION,
    XSTAT_DEVICE_NAME,
    XSTAT_COMPUTE_MAJOR,
    XSTAT_COMPUTE_MINOR,
    XSTAT_CORE_COUNT,
    XSTAT_CLOCK_RATE,
    XSTAT_MEMORY_SIZE,
    XSTAT_MEMORY_BANDWIDTH,
    XSTATS,
};

struct xstats {
    uint32_t present; /* a bit for each */
    uint64_t numbers[XSTATS];
    uint32_t texts[XSTATS]; /* among the store's names */
};
_Static_assert(XSTATS <= 32, "a bit for each");

static inline bool has_xstat(const struct xstats *stats, enum xstat stat)
{
    return stats->present >> stat & 1;
}

struct xline {
    int64_t id;
    const char *name;
    int64_t timestamp_ns;
};

struct xevent {
    const struct xline *line;
    uint32_t name;
    uint32_t label; /* its display name, where that and not its name says what it is */
    int64_t start_ns;
    int64_t duration_ns;
    struct xstats stats;
};

void xplane_add_host_event(struct profile *profile, const struct xevent *from);
void xplane_add_gpu_event(struct profile *profile, uint32_t device, const struct xevent *from);
