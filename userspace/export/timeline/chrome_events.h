// SPDX-License-Identifier: BSD-2-Clause
/* The syntax of Chrome's trace events. Each is written at once, on a line of its own. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "base/clock.h"

struct chrome_track {
    uint32_t pid;
    uint32_t tid;
};

struct chrome_stream {
    FILE *out;
    uint64_t origin_ns;
    bool has_events;
    bool has_arguments; /* the event that is open */
};

/* Any bytes, as a JSON string. */
void chrome_put_text(struct chrome_stream *stream, const char *text);

/* Each of these two opens an event, which takes arguments until it is closed. */
void chrome_open_slice(struct chrome_stream *stream, struct chrome_track track,
                       const char *category, const char *name, struct period period);
void chrome_open_counter(struct chrome_stream *stream, uint32_t pid, const char *name,
                         uint64_t time_ns);
void chrome_add_number(struct chrome_stream *stream, const char *key, int64_t number);
void chrome_add_text(struct chrome_stream *stream, const char *key, const char *text);
void chrome_add_lines(struct chrome_stream *stream, const char *key,
                      const char *text); /* an array */
void chrome_close(struct chrome_stream *stream);

/* Viewers that heed `order` show the lowest first. */
void chrome_name_process(struct chrome_stream *stream, uint32_t pid, const char *name,
                         int64_t order);
void chrome_name_track(struct chrome_stream *stream, struct chrome_track track, const char *name,
                       int64_t order);

/* Each end is bound to the innermost slice that is open there, among those written before. */
struct chrome_point {
    struct chrome_track track;
    uint64_t time_ns;
};
void chrome_put_arrow(struct chrome_stream *stream, const char *name, uint64_t id,
                      struct chrome_point from, struct chrome_point to);
