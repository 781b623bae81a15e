// SPDX-License-Identifier: BSD-2-Clause
/* Finds the machine on which a loop's tasks are delayed as much as they were recorded to be. */
#pragma once

#include "analyze/replay/what_if.h"

/* Takes ownership of the workload. `quota_cpus` is 0 if there was no quota. */
struct fitted_job fit_job(struct workload workload, double cpus, double quota_cpus);

/* How far the unchanged replay is from the recorded time, as a share of it. */
double fit_error(const struct fitted_job *job);
