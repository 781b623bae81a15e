// SPDX-License-Identifier: BSD-2-Clause
/* The session that an import writes. It is removed again unless it is kept. */
#pragma once

#include "base/vector.h"
#include "capture/writer.h"

struct new_session {
    char *directory;
    VECTOR(char *) captures;
    bool is_kept;
};

/* Start from a zeroed one, and deinit it even if this fails. */
MUST_CHECK struct error *new_session_init(struct new_session *session, const char *logdir);
void new_session_deinit(struct new_session *session);

typedef struct error *capture_producer(struct capture_writer *writer, void *context);

/* Writes NAME.stallplane, with a number after the name if that is taken. */
MUST_CHECK struct error *new_session_add(struct new_session *session, const char *name,
                                         capture_producer *produce, void *context);
