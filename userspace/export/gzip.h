// SPDX-License-Identifier: BSD-2-Clause
/* Compresses output as it is made. */
#pragma once

#include "base/files.h"

/* A failure to write shows in ferror(out), as with any other producer. */
MUST_CHECK struct error *produce_gzipped(FILE *out, file_producer *produce, void *context);
