// SPDX-License-Identifier: BSD-2-Clause
/* Finds the GPUs that a loop used, and explains its step times from their NVML health data. */
#pragma once

#include "analyze/findings/evidence_lines.h"
#include "analyze/loops/loop_summary.h"
#include "model/model.h"

/* Moves time from gpu_busy to gpu_throttled and gpu_imbalance. */
void split_gpu_time(const struct model *model, struct loop_summary *loop);

/*
 * Returns the health of the loop's busiest GPU, or NULL. Without a GPU timeline, chooses among the
 * GPUs on which NVML lists the loop's process, or among all GPUs if NVML's pids are unusable.
 */
const struct gpu_health *health_of_loop(const struct model *model, const struct loop_summary *loop);

enum health_topic {
    HEALTH_CLOCK = 1 << 0,
    HEALTH_SHARING = 1 << 1,
    HEALTH_LINKS = 1 << 2,
    HEALTH_FAULTS = 1 << 3,
    ALL_HEALTH = (1 << 4) - 1,
};

/*
 * Adds a line for each problem in `topics`, a mask of enum health_topic. `period` selects the clock
 * samples. `health` may be NULL.
 */
void add_gpu_health_evidence(const struct model *model, const struct gpu_health *health,
                             struct period period, unsigned topics, struct evidence *evidence);

/* Whether a recorded job used this GPU. */
bool is_gpu_used_by_job(const struct model *model, const struct gpu_health *health);

/* The highest number of processes from outside the recording that used this GPU at once. */
size_t count_other_processes(const struct model *model, const struct gpu_health *health);

/*
 * Returns a new string like "GPU 0 90%, GPU 1 20%", with `before_share` before each percentage.
 * Returns NULL if the loop used no GPU.
 */
char *list_busy_shares(const struct loop_summary *loop, const char *before_share);

/*
 * Whether the verdict is unreliable because the loop uses a GPU whose timeline was not recorded.
 * The GPU's work may hide the host's waits, or the GPU may be idle while the host looks fine.
 */
bool needs_missing_gpu_timeline(const struct model *model, const struct loop_summary *loop);

/* Returns a new string that explains why needs_missing_gpu_timeline is true. */
char *describe_unseen_gpu(const struct model *model, const struct loop_summary *loop);
