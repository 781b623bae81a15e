// SPDX-License-Identifier: BSD-2-Clause
/* The data for the page's graph of predicted step time against workers. */
#pragma once

#include "analyze/loops/loop_summary.h"
#include "export/json/json_values.h"

/* Returns JSON's null if nothing can be predicted about the loop's workers. */
json_t *html_describe_workers(const struct loop_summary *loop);
