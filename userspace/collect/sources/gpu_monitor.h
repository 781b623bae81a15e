// SPDX-License-Identifier: BSD-2-Clause
/*
 * Runs the helper process stallplane-nvml, and turns its readings into records. Nothing here waits
 * for NVML.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "formats/gpu_health.h"
#include "formats/records.h"

/* Zero this to initialise it. If the helper or NVML is missing, there are no readings. */
struct gpu_monitor {
    pid_t helper;       /* 0 if it is not running */
    pid_t stuck_helper; /* an earlier helper that did not exit */
    int socket_fd;
    bool was_spawned;
    bool was_started;
    struct gpu_reading reading;
    char pids[MAX_GPU_PROCESSES * sizeof("4294967295")]; /* the current record's pids, as text */
};

/*
 * Spawns the helper early, without loading NVML. Call this only if the caller will be unable to
 * exec later.
 */
void gpu_monitor_spawn(struct gpu_monitor *monitor);

/*
 * Starts the readings. Further calls do nothing until gpu_monitor_stop, so a failed helper is not
 * run again.
 */
void gpu_monitor_start(struct gpu_monitor *monitor);

/* Returns false if no reading is pending. The record's strings are valid until the next call. */
bool gpu_monitor_next(struct gpu_monitor *monitor, struct record *record);

/* Ends the helper. gpu_monitor_start may be called again afterwards. */
void gpu_monitor_stop(struct gpu_monitor *monitor);
