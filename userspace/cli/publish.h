// SPDX-License-Identifier: BSD-2-Clause
/* What every recording does for the viewer, and its report. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/error.h"

/* Before recording, so that the user can still choose another name. */
void warn_of_logdir(const char *logdir, FILE *out);

/* Whatever was recorded is reported, even if the viewer's files cannot be written. */
MUST_CHECK struct error *publish(const char *capture_path, FILE *out);

struct publish_options {
    uint64_t bound_bytes;                /* on the capture and its XSpace together; 0 for none */
    bool (*await_growth)(void *context); /* as for capture_follow; NULL if the capture is whole */
    void *context;
};

/* The same for a capture that we are recording, or have just recorded. */
MUST_CHECK struct error *publish_live(const char *capture_path,
                                      const struct publish_options *options, FILE *out);

/* The same for all the captures of a new session, which XProf then opens as one run. */
MUST_CHECK struct error *publish_session(char *session_directory, FILE *out);
