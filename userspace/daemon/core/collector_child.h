// SPDX-License-Identifier: BSD-2-Clause
/* A collector in a child process, driven without blocking. */
#pragma once

#include "daemon/core/children.h"
#include "formats/collector_protocol.h"

struct recorder;

struct recorder_settings {
    struct collector_request request;
    int capture_fd; /* borrowed */
    bool is_on_request;
    void (*on_begin)(void *context, const char *notice); /* the notice may be empty */
    /* The last call. It takes the error, which is NULL if the capture is whole. */
    void (*on_end)(void *context, struct error *error);
    void *context;
};

MUST_CHECK struct error *recorder_start(struct event_base *base, struct children *children,
                                        const struct recorder_settings *settings,
                                        struct recorder **recorder);

/* Asks it to finish. Call it once, after on_begin. */
void recorder_stop(struct recorder *recorder, bool job_ended);

/* Also from a callback. A collector that is still recording ends by itself. */
void recorder_destroy(struct recorder *recorder);
