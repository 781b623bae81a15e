// SPDX-License-Identifier: BSD-2-Clause
/*
 * The history: the watch's chunks, in numbered files. Each is a capture that stands alone, so the
 * oldest can simply be deleted. Consecutive numbers have no gap in time between them, and each
 * start of a watch skips one.
 */
#pragma once

#include "base/clock.h"
#include "base/vector.h"
#include "capture/writer.h"
#include "daemon/core/settings.h"

struct segment_file {
    uint64_t number;
    uint64_t size_bytes;
    struct period period;
};

/* `end` is one past the last. */
struct segment_range {
    char prefix[PATH_MAX];
    uint64_t first;
    uint64_t end;
};

/* Adds the records with which a segment begins. The last must be a tick. */
typedef void segment_head(void *context, struct capture_writer *writer, uint64_t time_ns);

struct segments {
    const struct storage_settings *settings;
    char *prefix;                     /* of their paths, which has the host's name */
    VECTOR(struct segment_file) kept; /* the oldest first */
    uint64_t next_number;
    uint64_t watch_number; /* the first of the latest watch */
    uint64_t size_bytes;
    int open_fd; /* of the last, if it is still being written */
};

/* Borrows the settings. Keeps what an earlier daemon left, unless the host has restarted since. */
MUST_CHECK struct error *segments_init(struct segments *segments,
                                       const struct storage_settings *settings);
void segments_deinit(struct segments *segments);

/* Appends whole chunks, and deletes what is too old or too much. A failure deletes everything. */
MUST_CHECK struct error *segments_append(struct segments *segments, const void *chunks,
                                         size_t size_bytes, struct period period,
                                         segment_head *head, void *context);

/* What is appended from now on comes from a new collector. */
void segments_begin_watch(struct segments *segments);

/* Ends the open segment, so that it can be read, and returns those that reach past `from_ns`. */
struct segment_range segments_seal(struct segments *segments, uint64_t from_ns);
/* The same, of the latest watch alone. */
struct segment_range segments_seal_latest(struct segments *segments, uint64_t from_ns);

/* A new string. */
char *segment_path(const char *prefix, uint64_t number);
