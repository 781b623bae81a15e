// SPDX-License-Identifier: BSD-2-Clause
/* What NVML said of each of the host's GPUs during the recording. */
#pragma once

#include "base/clock.h"
#include "base/intern.h"
#include "formats/records.h"

/* Below this a GPU lowers its clocks and its link's speed to save power. */
#define BUSY_GPU_PERCENT 50

struct health_sample {
    uint64_t time_ns;
    uint32_t clock_mhz;
    uint32_t throttles;
    uint32_t busy_percent;
};

struct xid_error {
    uint64_t time_ns;
    uint32_t xid;
};

struct gpu_health {
    struct gpu_health_record first, last; /* readings, with no pids; each has the UUID */
    VECTOR(struct health_sample) samples; /* of a long recording, only every so many */
    uint64_t readings;
    uint64_t stride;
    uint32_t faults; /* at any time */
    uint32_t max_temperature_c;
    uint32_t busy_pcie_width; /* these two: the most that was seen while it was busy; or 0 */
    uint32_t busy_pcie_generation;
    uint32_t max_processes; /* at once */
    VECTOR(uint32_t) pids;
    VECTOR(struct xid_error) xids; /* the first few */
};

struct gpu_health_table {
    VECTOR(struct gpu_health) all;
};

/* The record's UUID must be interned, and last as long as the table. */
void gpu_health_push(struct gpu_health_table *table, uint64_t time_ns,
                     const struct gpu_health_record *record);
void gpu_health_deinit(struct gpu_health_table *table);

/* By an interned UUID. NULL if there are no readings of it. */
const struct gpu_health *gpu_health_find(const struct gpu_health_table *table, const char *uuid);

/* The sample that stands for this moment, or NULL. */
const struct health_sample *gpu_health_at(const struct gpu_health *health, uint64_t time_ns);

/* Means over a period. Each is 0 if `samples` is, and the clock is of those that were busy. */
struct health_means {
    size_t samples;
    uint32_t busy_percent;
    uint32_t clock_mhz;
    uint32_t throttles; /* those that most of the busy samples had */
};

struct health_means gpu_health_means(const struct gpu_health *health, struct period period);

bool gpu_health_has_process(const struct gpu_health *health, uint32_t pid);
