// SPDX-License-Identifier: BSD-2-Clause
/* What the page says of a capture and its loops: mostly pieces of the JSON report, cut short. */
#pragma once

#include "export/html/html_data.h"

/* All but its loops. */
json_t *html_describe_capture(const struct summary *summary);
json_t *html_describe_loop(const struct html_capture *capture, const struct loop_summary *loop);
