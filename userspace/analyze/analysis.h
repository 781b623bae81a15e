// SPDX-License-Identifier: BSD-2-Clause
/*
 * The analysis. The caller pushes records in time order, and gets each step back as soon as all the
 * records about that step have arrived. So the analysis works on a file and on a live stream alike.
 * It keeps only a window of the recent past.
 */
#pragma once

#include "analyze/core/step.h"
#include "analyze/window/collective_log.h"
#include "analyze/window/run_profile.h"
#include "analyze/window/system_view.h"
#include "analyze/window/thread_progress.h"
#include "model/model.h"

/* The names of the counters for data that the analysis dropped because a table was full. */
#define LOSS_ANALYSIS_WINDOW "analysis_history"
#define LOSS_ANALYSIS_STACKS "analysis_stacks"
#define LOSS_ANALYSIS_NAMES "analysis_names"
#define LOSS_ANALYSIS_GPU "analysis_gpu"

struct analysis;

/* The analysis calls `sink`, with `context`, once for each step. */
struct analysis *analysis_create(step_sink *sink, void *context);
void analysis_destroy(struct analysis *analysis);

void analysis_push(struct analysis *analysis, const struct record *record);

/* Passes the remaining steps to the sink. Push no records afterwards. */
void analysis_finish(struct analysis *analysis);

const struct model *analysis_model(const struct analysis *analysis);
const struct thread_window *analysis_window(const struct analysis *analysis);
const struct progress_table *analysis_progress(const struct analysis *analysis);
const struct run_profile *analysis_profile(const struct analysis *analysis);
const struct collective_log *analysis_collectives(const struct analysis *analysis);

/* NULL unless the recording is of a cgroup or a host. Complete only after analysis_finish. */
const struct system_view *analysis_system(const struct analysis *analysis);
