// SPDX-License-Identifier: BSD-2-Clause
/* Each job's ranks in brief. The join has all that this needs, so no capture is read again. */
#pragma once

#include "export/html/html_data.h"

json_t *html_describe_jobs(const struct rank_set *ranks);
