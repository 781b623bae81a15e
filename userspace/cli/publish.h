// SPDX-License-Identifier: BSD-2-Clause
/* To publish a capture is to write its XSpace and TensorBoard event file, and print its report. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/error.h"

/*
 * Warns if the viewer will have trouble with `logdir`. Call it before recording, so that the user
 * can still choose another name.
 */
void warn_of_logdir(const char *logdir, FILE *out);

/* Publishes a finished capture. Prints the report even if the viewer's files cannot be written. */
MUST_CHECK struct error *publish(const char *capture_path, FILE *out);

struct publish_options {
    uint64_t bound_bytes;                /* size limit of capture plus XSpace; 0 for none */
    bool (*await_growth)(void *context); /* see capture_follow; NULL for a finished capture */
    void *context;
};

/* Publishes a capture that this program is recording, or has just recorded. */
MUST_CHECK struct error *publish_live(const char *capture_path,
                                      const struct publish_options *options, FILE *out);

/* Publishes all the captures of a new session, which XProf then opens as one run. */
MUST_CHECK struct error *publish_session(char *session_directory, FILE *out);
