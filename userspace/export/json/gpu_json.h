// SPDX-License-Identifier: BSD-2-Clause
/* The GPU sections of the JSON report. Each function returns a new reference. */
#pragma once

#include <jansson.h>

#include "analyze/summary/summary.h"

json_t *describe_gpu(const struct summary *summary);
json_t *describe_loop_gpu(const struct loop_summary *loop);
json_t *describe_loop_devices(const struct loop_summary *loop);
json_t *describe_collectives(const struct group_set *set);
json_t *describe_step_gpu(const struct step *step);
