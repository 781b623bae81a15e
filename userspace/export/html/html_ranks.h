// SPDX-License-Identifier: BSD-2-Clause
/* The page's table of ranks. The rank_set holds all the data, so no capture is read again. */
#pragma once

#include "export/html/html_data.h"

json_t *html_describe_jobs(const struct rank_set *ranks);
