// SPDX-License-Identifier: BSD-2-Clause
/* The syntax of Chrome trace events. Each event is written immediately, on its own line. */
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
    uint64_t origin_ns; /* the time that is written as 0 */
    bool has_events;
    bool has_arguments; /* the event that is being written has at least one */
};

/* Writes arbitrary bytes as a JSON string. */
void chrome_put_text(struct chrome_stream *stream, const char *text);

/*
 * Both functions begin an event. A slice is an event with a duration, and `category` is its "cat"
 * field. Add the event's arguments with chrome_add_*, then call chrome_close.
 */
void chrome_open_slice(struct chrome_stream *stream, struct chrome_track track,
                       const char *category, const char *name, struct period period);
void chrome_open_counter(struct chrome_stream *stream, uint32_t pid, const char *name,
                         uint64_t time_ns);
void chrome_add_number(struct chrome_stream *stream, const char *key, int64_t number);
void chrome_add_text(struct chrome_stream *stream, const char *key, const char *text);
/* Writes the lines of `text` as an array. */
void chrome_add_lines(struct chrome_stream *stream, const char *key, const char *text);
void chrome_close(struct chrome_stream *stream);

/* Viewers that support `order` show the lowest first. */
void chrome_name_process(struct chrome_stream *stream, uint32_t pid, const char *name,
                         int64_t order);
void chrome_name_track(struct chrome_stream *stream, struct chrome_track track, const char *name,
                       int64_t order);

/*
 * One end of an arrow. Viewers attach it to the innermost slice at that time, among the slices
 * written before the arrow.
 */
struct chrome_point {
    struct chrome_track track;
    uint64_t time_ns;
};
void chrome_put_arrow(struct chrome_stream *stream, const char *name, uint64_t id,
                      struct chrome_point from, struct chrome_point to);
