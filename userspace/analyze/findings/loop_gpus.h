// SPDX-License-Identifier: BSD-2-Clause
/* The GPUs that a loop used, and what their health says of its steps. */
#pragma once

#include "analyze/findings/evidence_lines.h"
#include "analyze/loops/loop_summary.h"
#include "model/model.h"

/* Splits gpu_throttled and gpu_imbalance off the time in which the GPU was at work. */
void split_gpu_time(const struct model *model, struct loop_summary *loop);

/* The busiest of its GPUs, or with no timeline the one that NVML lists it on; or NULL. */
const struct gpu_health *health_of_loop(const struct model *model, const struct loop_summary *loop);

enum health_topic {
    HEALTH_CLOCK = 1 << 0,
    HEALTH_SHARING = 1 << 1,
    HEALTH_LINKS = 1 << 2,
    HEALTH_FAULTS = 1 << 3,
    ALL_HEALTH = (1 << 4) - 1,
};

/* Adds a line for each thing that was wrong in this period. `health` may be NULL. */
void add_gpu_health_evidence(const struct model *model, const struct gpu_health *health,
                             struct period period, unsigned topics, struct evidence *evidence);

/* Whether a job of the recording used it. */
bool is_jobs_gpu(const struct model *model, const struct gpu_health *health);

/* The most processes from outside the recording that were on it at once. */
size_t count_other_processes(const struct model *model, const struct gpu_health *health);

/* "GPU 0 90%, GPU 1 20%", with `before_share` ahead of each figure. NULL if it used none. */
char *list_busy_shares(const struct loop_summary *loop, const char *before_share);

/*
 * For a loop that uses a GPU but has no timeline of it, where the GPU may hide a wait or be idle
 * unseen: whether the host's data alone cannot support the verdict.
 */
bool is_in_doubt_without_gpu(const struct model *model, const struct loop_summary *loop);

/* Returns a new sentence that explains that doubt. */
char *describe_unseen_gpu(const struct model *model, const struct loop_summary *loop);
