// SPDX-License-Identifier: BSD-2-Clause
/* Names that match across runs, with * for the pieces that vary. Each returns a new string. */
#pragma once

#include "analyze/flames/flame_table.h"

/* For example "127.0.0.1:*", "*.jpg" or "pipe:[*]". A file's directory is dropped. */
char *stable_resource(const char *resource);

/* For example "fetch_object (data.py)". */
char *stable_function(const struct flame_frame *frame);
