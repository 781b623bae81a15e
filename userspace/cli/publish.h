// SPDX-License-Identifier: BSD-2-Clause
/* What every recording does for the viewer, and its report. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "base/error.h"

/* Before recording, so that the user can still choose another name. */
void warn_of_logdir(const char *logdir, FILE *out);

/* Whatever was recorded is reported, even if the viewer's files cannot be written. */
MUST_CHECK struct error *publish(const char *capture_path, FILE *out);

/* The same, with the capture and its XSpace together under a size; 0 is no bound. */
MUST_CHECK struct error *publish_within(const char *capture_path, uint64_t bound_bytes, FILE *out);

/* The same for all the captures of a new session, which XProf then opens as one run. */
MUST_CHECK struct error *publish_session(char *session_directory, FILE *out);
