// SPDX-License-Identifier: BSD-2-Clause
/* The table of step sources. */
#pragma once

#include "analyze/steps/step_source.h"

/* Each event is passed to the sources in this order. */
extern const struct step_source *const step_sources[];
extern const size_t step_source_count;
