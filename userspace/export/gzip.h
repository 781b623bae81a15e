// SPDX-License-Identifier: BSD-2-Clause
/* Compresses output with gzip while it is written. */
#pragma once

#include "base/files.h"

/* Calls `produce` with a stream that compresses into `out`. Write errors show in ferror(out). */
MUST_CHECK struct error *produce_gzipped(FILE *out, file_producer *produce, void *context);
