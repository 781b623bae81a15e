// SPDX-License-Identifier: BSD-2-Clause
/* Time by stack, for other tools. Each reads the capture again. docs/reference/exports.md has the
 * formats. */
#pragma once

#include <stdio.h>

#include "analyze/flames/flames.h"

/* profile.proto, which the caller compresses. */
MUST_CHECK struct error *pprof_write(const struct summary *summary, struct capture_reader *reader,
                                     FILE *out);

MUST_CHECK struct error *folded_write(const struct summary *summary, struct capture_reader *reader,
                                      FILE *out);
