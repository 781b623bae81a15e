// SPDX-License-Identifier: BSD-2-Clause
/* How the time before the first step changed, and in which function. */
#pragma once

#include "analyze/diff/comparison.h"

/* Either may be NULL. The caller frees the function's name. */
struct startup_change compare_startups(const struct run_phase *before,
                                       const struct run_phase *after);
