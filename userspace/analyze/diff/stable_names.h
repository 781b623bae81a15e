// SPDX-License-Identifier: BSD-2-Clause
/* Names, with * for what differs from one run to the next. Each returns a new string. */
#pragma once

#include "analyze/flames/flame_table.h"

/* "127.0.0.1:*", "*.jpg", "pipe:[*]". A file loses its directory. */
char *stable_resource(const char *resource);

/* "fetch_object (data.py)" */
char *stable_function(const struct flame_frame *frame);
