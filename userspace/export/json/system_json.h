// SPDX-License-Identifier: BSD-2-Clause
/* The `system` section of the JSON report. */
#pragma once

#include <jansson.h>

#include "analyze/summary/summary.h"

/* Returns JSON's null unless a cgroup or a whole host was recorded. */
json_t *describe_system(const struct summary *summary);
