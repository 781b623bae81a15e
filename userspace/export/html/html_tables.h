// SPDX-License-Identifier: BSD-2-Clause
/* The page's data on a capture and its loops. Most of it is a shortened form of the JSON report. */
#pragma once

#include "export/html/html_data.h"

/* Describes everything about the capture except its loops. */
json_t *html_describe_capture(const struct summary *summary);
json_t *html_describe_loop(const struct html_capture *capture, const struct loop_summary *loop);
