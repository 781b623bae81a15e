// SPDX-License-Identifier: BSD-2-Clause
/* The `system` of the JSON report. */
#pragma once

#include <jansson.h>

#include "analyze/summary/summary.h"

/* JSON's null unless the recording is of a cgroup or a host. */
json_t *describe_system(const struct summary *summary);
