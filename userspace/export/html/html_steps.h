// SPDX-License-Identifier: BSD-2-Clause
/* Every step of a loop, in columns. Numbers and times are exact, however many there are. A step's
 * categories and input take in the gap before it. */
#pragma once

#include "export/html/html_data.h"

json_t *html_describe_steps(const struct html_capture *capture, const struct loop_summary *loop);
