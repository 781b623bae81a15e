// SPDX-License-Identifier: BSD-2-Clause
/* The stacks of the flame graphs. Those too small for the budget are cut back to their callers. */
#pragma once

#include "export/html/html_data.h"

/* Makes an array, with a graph for each of the loops, or with no steps one for the capture. */
MUST_CHECK struct error *html_describe_flames(const struct html_capture *capture, json_t **flames);
