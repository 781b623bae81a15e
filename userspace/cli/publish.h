// SPDX-License-Identifier: BSD-2-Clause
/* What follows every recording: the viewer's files, and the report. */
#pragma once

#include <stdio.h>

#include "base/error.h"

/* Whatever was recorded is reported, even if the viewer's files cannot be written. */
MUST_CHECK struct error *publish(const char *capture_path, FILE *out);
