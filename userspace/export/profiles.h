// SPDX-License-Identifier: BSD-2-Clause
/*
 * Exports time by stack for other tools. Each function reads the capture again. See
 * docs/reference/exports.md for the formats.
 */
#pragma once

#include <stdio.h>

#include "analyze/flames/flames.h"

/* Writes pprof's profile.proto, uncompressed. The caller compresses it. */
MUST_CHECK struct error *pprof_write(const struct summary *summary, struct capture_reader *reader,
                                     FILE *out);

MUST_CHECK struct error *folded_write(const struct summary *summary, struct capture_reader *reader,
                                      FILE *out);
