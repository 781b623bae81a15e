// SPDX-License-Identifier: BSD-2-Clause
/*
 * The history: the watch's chunks, in numbered files. Each is a capture that stands alone, so the
 * oldest can simply be deleted. Those that are kept have no gap between them.
 */
#pragma once

#include "base/clock.h"
#include "base/vector.h"
#include "capture/writer.h"
#include "daemon/settings.h"

struct segment_file {
    uint64_t number;
    uint64_t size_bytes;
    struct period period;
};

/* `end` is one past the last. */
struct segment_range {
    uint64_t first;
    uint64_t end;
};

/* Adds the records with which a segment begins. The last must be a tick. */
typedef void segment_head(void *context, struct capture_writer *writer, uint64_t time_ns);

struct segments {
    const struct storage_settings *settings;
    VECTOR(struct segment_file) kept; /* the oldest first */
    uint64_t next_number;
    uint64_t size_bytes;
    int open_fd; /* of the last, if it is still being written */
};

/* Borrows the settings. Deletes what an earlier daemon left, whose threads' sums are not ours. */
MUST_CHECK struct error *segments_init(struct segments *segments,
                                       const struct storage_settings *settings);
void segments_deinit(struct segments *segments);

/* Appends whole chunks, and deletes what is too old or too much. A failure deletes everything. */
MUST_CHECK struct error *segments_append(struct segments *segments, const void *chunks,
                                         size_t size_bytes, struct period period,
                                         segment_head *head, void *context);
void segments_clear(struct segments *segments);

/* Ends the open segment, so that it can be read, and returns those that reach past `from_ns`. */
struct segment_range segments_seal(struct segments *segments, uint64_t from_ns);

/* A new string. */
char *segment_path(const char *state_directory, uint64_t number);
