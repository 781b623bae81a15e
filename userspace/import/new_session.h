// SPDX-License-Identifier: BSD-2-Clause
/*
 * The session directory that an import writes. new_session_deinit removes it unless `is_kept` is
 * set.
 */
#pragma once

#include "base/vector.h"
#include "capture/writer.h"

struct new_session {
    char *directory;
    VECTOR(char *) captures;
    bool is_kept;
};

/* `session` must be zeroed. Deinit it even if this fails. */
MUST_CHECK struct error *new_session_init(struct new_session *session, const char *logdir);
void new_session_deinit(struct new_session *session);

typedef struct error *capture_producer(struct capture_writer *writer, void *context);

/* Writes NAME.stallplane, or NAME-2.stallplane and so on if that file exists. */
MUST_CHECK struct error *new_session_add(struct new_session *session, const char *name,
                                         capture_producer *produce, void *context);
