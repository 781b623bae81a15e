// SPDX-License-Identifier: BSD-2-Clause
/*
 * The analyser. It is pushed records in time order, and hands back each step as soon as the records
 * that account for it have arrived, so a file and a live stream are served alike. It keeps a window
 * of the past, not the whole recording.
 */
#pragma once

#include "analyze/core/step.h"
#include "analyze/window/collective_log.h"
#include "analyze/window/run_profile.h"
#include "analyze/window/system_view.h"
#include "analyze/window/thread_progress.h"
#include "model/model.h"

/* Loss counters for what its tables had no room for. */
#define LOSS_ANALYSIS_WINDOW "analysis_history"
#define LOSS_ANALYSIS_STACKS "analysis_stacks"
#define LOSS_ANALYSIS_NAMES "analysis_names"
#define LOSS_ANALYSIS_GPU "analysis_gpu"

struct analysis;

struct analysis *analysis_create(step_sink *sink, void *context);
void analysis_destroy(struct analysis *analysis);

void analysis_push(struct analysis *analysis, const struct record *record);

/* Yields the remaining steps. Push nothing after it. */
void analysis_finish(struct analysis *analysis);

const struct model *analysis_model(const struct analysis *analysis);
const struct thread_window *analysis_window(const struct analysis *analysis);
const struct progress_table *analysis_progress(const struct analysis *analysis);
const struct run_profile *analysis_profile(const struct analysis *analysis);
const struct collective_log *analysis_collectives(const struct analysis *analysis);

/* NULL unless the recording is of a cgroup or a host. Whole once the analysis has finished. */
const struct system_view *analysis_system(const struct analysis *analysis);
