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

struct history_file {
    uint64_t number;
    uint64_t size_bytes;
    struct period period;
};

/* `end` is one past the last. */
struct history_range {
    char prefix[PATH_MAX];
    uint64_t first;
    uint64_t end;
};

/* Adds the records with which a segment begins. The last must be a tick. */
typedef void history_preamble_writer(void *context, struct capture_writer *writer,
                                     uint64_t time_ns);

struct history_files {
    const struct storage_settings *settings;
    char *prefix;                     /* of their paths, which has the host's name */
    VECTOR(struct history_file) kept; /* the oldest first */
    uint64_t next_number;
    uint64_t series_first_number; /* the first of the latest watch */
    uint64_t size_bytes;
    int open_fd; /* of the last, if it is still being written */
};

/* Borrows the settings. Keeps what an earlier daemon left, unless the host has restarted since. */
MUST_CHECK struct error *history_files_init(struct history_files *history,
                                            const struct storage_settings *settings);
void history_files_deinit(struct history_files *history);

/* Appends whole chunks, and deletes what is too old or too much. A failure deletes everything. */
MUST_CHECK struct error *history_files_append(struct history_files *history, const void *chunks,
                                              size_t size_bytes, struct period period,
                                              history_preamble_writer *head, void *context);

/* What is appended from now on comes from a new collector. */
void history_files_begin_series(struct history_files *history);

/* Ends the open segment, so that it can be read, and returns those that reach past `from_ns`. */
struct history_range history_files_seal(struct history_files *history, uint64_t from_ns);
/* The same, of the latest watch alone. */
struct history_range history_files_seal_series(struct history_files *history, uint64_t from_ns);

/* A new string. */
char *history_file_path(const char *prefix, uint64_t number);
