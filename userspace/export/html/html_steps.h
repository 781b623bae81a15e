// SPDX-License-Identifier: BSD-2-Clause
/*
 * Describes every step of a loop, in columns. A step's number, start and length are always exact.
 * Its input time and its times by category may be rounded, and include the gap before the step.
 */
#pragma once

#include "export/html/html_data.h"

json_t *html_describe_steps(const struct html_capture *capture, const struct loop_summary *loop);
