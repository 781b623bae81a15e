// SPDX-License-Identifier: BSD-2-Clause
/*
 * The data of the flame graphs. Each graph has a size limit in bytes, and stacks that do not fit
 * are merged into their callers.
 */
#pragma once

#include "export/html/html_data.h"

/* Makes an array with one graph for each loop, or a single graph if the capture has no steps. */
MUST_CHECK struct error *html_describe_flames(const struct html_capture *capture, json_t **flames);
