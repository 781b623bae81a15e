// SPDX-License-Identifier: BSD-2-Clause
/* NVML's readings of each of the host's GPUs during the recording. */
#pragma once

#include "base/clock.h"
#include "base/intern.h"
#include "formats/records.h"

/* Below this utilisation, a GPU lowers its clocks and its link's speed to save power. */
#define BUSY_GPU_PERCENT 50

struct health_sample {
    uint64_t time_ns;
    uint32_t clock_mhz;
    uint32_t throttles; /* a bit for each reason why the clock was lowered */
    uint32_t busy_percent;
};

struct xid_error {
    uint64_t time_ns;
    uint32_t xid; /* the NVIDIA driver's error code */
};

struct gpu_health {
    struct gpu_health_record first, last; /* the first and latest readings, with `pids` NULL */
    VECTOR(struct health_sample) samples; /* one for every `stride` readings */
    uint64_t readings;
    uint64_t stride;
    uint32_t faults; /* every fault that was ever seen */
    uint32_t max_temperature_c;
    /* The highest PCIe width and generation seen while the GPU was busy, or 0. */
    uint32_t busy_pcie_width;
    uint32_t busy_pcie_generation;
    uint32_t max_processes; /* the most processes at one time */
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

/* `uuid` must be interned. Returns NULL if that GPU has no readings. */
const struct gpu_health *gpu_health_find(const struct gpu_health_table *table, const char *uuid);

/* Returns the sample that covers this time, or NULL if none is near enough. */
const struct health_sample *gpu_health_at(const struct gpu_health *health, uint64_t time_ns);

/*
 * Means over a period. All are 0 if there are no samples. clock_mhz uses only the busy samples:
 * those at BUSY_GPU_PERCENT or above, or all if the GPU does not report its utilisation.
 */
struct health_means {
    size_t samples;
    uint32_t busy_percent;
    uint32_t clock_mhz;
    uint32_t throttles; /* the throttle reasons that most of the busy samples had */
};

struct health_means gpu_health_means(const struct gpu_health *health, struct period period);

bool gpu_health_has_process(const struct gpu_health *health, uint32_t pid);
