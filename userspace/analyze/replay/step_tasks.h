// SPDX-License-Identifier: BSD-2-Clause
/* Makes a loop's workload from its work log. */
#pragma once

#include "analyze/replay/workload.h"

/* The log must have a counted step after its first. Free the result's `set` afterwards. */
struct workload make_workload(const struct recorded_loop *recorded);
