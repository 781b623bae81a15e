// SPDX-License-Identifier: BSD-2-Clause
/*
 * Describes every step of a loop, in columns. Step numbers and times are always exact. A step's
 * categories and input time include the gap before the step.
 */
#pragma once

#include "export/html/html_data.h"

json_t *html_describe_steps(const struct html_capture *capture, const struct loop_summary *loop);
