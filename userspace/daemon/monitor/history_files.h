// SPDX-License-Identifier: BSD-2-Clause
/*
 * The history: the chunks that the monitor records, kept in numbered files. Each file is a complete
 * capture, so the oldest can simply be deleted. Files with consecutive numbers have no gap in time
 * between them, and form a series. Each start of the monitor skips a number, and so begins a new
 * series.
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

/* A range of file numbers. `end` is one past the last. */
struct history_range {
    char prefix[PATH_MAX]; /* for history_file_path */
    uint64_t first;
    uint64_t end;
};

/* Adds a file's preamble: the records with which it begins. The last must be a RECORD_TICK. */
typedef void history_preamble_writer(void *context, struct capture_writer *writer,
                                     uint64_t time_ns);

struct history_files {
    const struct storage_settings *settings;
    char *prefix;                     /* how each file's path begins: DIRECTORY/HOST and a dot */
    VECTOR(struct history_file) kept; /* the oldest first */
    uint64_t next_number;
    uint64_t series_first_number; /* the first file of the latest series */
    uint64_t size_bytes;
    int open_fd; /* the newest file, or -1 if it is closed */
};

/*
 * Borrows the settings. Keeps the files that an earlier daemon left, unless the host has rebooted
 * since.
 */
MUST_CHECK struct error *history_files_init(struct history_files *history,
                                            const struct storage_settings *settings);
void history_files_deinit(struct history_files *history);

/*
 * Appends whole chunks, and deletes the files that exceed the age or size limit. A failure deletes
 * the whole history.
 */
MUST_CHECK struct error *history_files_append(struct history_files *history, const void *chunks,
                                              size_t size_bytes, struct period period,
                                              history_preamble_writer *write_preamble,
                                              void *context);

/* Call this each time the monitor starts. */
void history_files_begin_series(struct history_files *history);

/*
 * Closes the file that is being written, so that it can be read, and returns the files that end
 * after `from_ns`.
 */
struct history_range history_files_seal(struct history_files *history, uint64_t from_ns);
/* Like history_files_seal, but returns only files of the latest series. */
struct history_range history_files_seal_series(struct history_files *history, uint64_t from_ns);

/* Returns the path of the file with this number, as a new string. */
char *history_file_path(const char *prefix, uint64_t number);
