// SPDX-License-Identifier: BSD-2-Clause
/* Runs stallplane-nvml, and turns its readings into records. Nothing here waits for NVML. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "formats/gpu_health.h"
#include "formats/records.h"

/* Start from a zeroed one. With no helper or no NVML, it just has no readings. */
struct gpu_monitor {
    pid_t helper;       /* 0 if it is not running */
    pid_t stuck_helper; /* an earlier one that did not exit */
    int socket_fd;
    bool was_spawned;
    bool was_started;
    struct gpu_reading reading;
    char pids[MAX_GPU_PROCESSES * sizeof("4294967295")];
};

/* Only for a process that will not be able to execute a program later. NVML is not loaded yet. */
void gpu_monitor_spawn(struct gpu_monitor *monitor);

/* Only the first call after a stop does anything, so a helper that failed is not run again. */
void gpu_monitor_start(struct gpu_monitor *monitor);

/* False if none is waiting. The record's strings last until the next call. */
bool gpu_monitor_next(struct gpu_monitor *monitor, struct record *record);

/* It may be started again. */
void gpu_monitor_stop(struct gpu_monitor *monitor);
