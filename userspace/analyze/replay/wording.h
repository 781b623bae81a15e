// SPDX-License-Identifier: BSD-2-Clause
/* The words for changes and gains, which reports, `what-if` and `diff` share. */
#pragma once

#include "analyze/replay/replay.h"
#include "base/units.h"

struct short_text format_speedup(double speedup); /* 1.06, 2.4, 31 */
struct short_text format_step(double step_ns);    /* 96 ms */

/* The caller frees the result of each function below. */

/* For example, "2.4x faster (2.1 to 2.7)", or "0.50x as fast (0.45 to 0.55)". */
char *describe_gain(struct gain gain);

/* For example, "4 workers, 8 CPUs and no network". NULL if the change is empty. */
char *describe_change(const struct what_if *change);
