// SPDX-License-Identifier: BSD-2-Clause
/* Writes a capture. Records may be added in any order. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "formats/records.h"

struct capture_writer;

/* Borrows `fd`, an empty file. */
struct capture_writer *capture_writer_create(int fd);

/* Like capture_writer_create, for a file that already has a header, and perhaps chunks. */
struct capture_writer *capture_writer_resume(int fd, uint64_t written_bytes);
MUST_CHECK int capture_write_header(int fd); /* returns 0 or an errno */

/* Discards what has not been flushed. */
void capture_writer_destroy(struct capture_writer *writer);
DEFINE_GUARD(struct capture_writer *, capture_writer_destroy)

#define CAPTURE_MIN_LIMIT_BYTES (64 << 10)

/*
 * Sets a size that the file never exceeds; 0 means no limit. A little below that size the capture
 * becomes full. The kinds of record that are needed to finish a recording are still accepted. All
 * other records, called ordinary records, are then dropped and counted.
 */
void capture_limit_size(struct capture_writer *writer, uint64_t max_bytes);
bool capture_is_full(const struct capture_writer *writer);
uint64_t capture_room_for_ordinary_records(const struct capture_writer *writer); /* in bytes */
uint64_t capture_written_bytes(const struct capture_writer *writer);

/*
 * While this is on, a background thread compresses and writes the chunks, and a flush does not wait
 * for it. Records that do not fit in its queue are dropped and counted.
 */
void capture_write_in_background(struct capture_writer *writer, bool is_enabled);

/* If the capture became full, adds a loss counter and a notice that say so. */
void capture_report_overflow(struct capture_writer *writer);

/* Copies the record. A write error stops all writing, and capture_flush returns it. */
void capture_add(struct capture_writer *writer, const struct record *record);

/* Adds a warning for whoever reads the report. */
PRINTF_LIKE(2, 3) void capture_notice(struct capture_writer *writer, const char *format, ...);

/* Adds the current value of a loss counter. */
void capture_loss(struct capture_writer *writer, const char *counter, uint64_t count);

/* Writes out what has been added. Returns 0, or the errno of the first failure so far. */
MUST_CHECK int capture_flush(struct capture_writer *writer);
/* Returns the errno of the first failure so far, or 0, and writes nothing. */
int capture_failure(const struct capture_writer *writer);
