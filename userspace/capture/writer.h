// SPDX-License-Identifier: BSD-2-Clause
/* Writes a capture. Records may be added in any order. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "formats/records.h"

struct capture_writer;

/* Borrows `fd`, an empty file. */
struct capture_writer *capture_writer_create(int fd);

/* The same for a capture that has been begun, of which the header alone will do. */
struct capture_writer *capture_writer_append(int fd, uint64_t written_bytes);
MUST_CHECK int capture_write_header(int fd); /* returns 0 or an errno */

/* Discards what has not been flushed. */
void capture_writer_destroy(struct capture_writer *writer);
DEFINE_GUARD(struct capture_writer *, capture_writer_destroy)

#define CAPTURE_LEAST_LIMIT_BYTES (64 << 10)

/*
 * The file never grows past this; 0 is no limit. Some way short of it the capture is full: events
 * are dropped and counted, and only the records that close a recording are still taken.
 */
void capture_limit_size(struct capture_writer *writer, uint64_t max_bytes);
bool capture_is_full(const struct capture_writer *writer);
uint64_t capture_room_for_events(const struct capture_writer *writer);
uint64_t capture_written_bytes(const struct capture_writer *writer);

/*
 * Meanwhile a thread compresses and writes, and a flush does not wait for it. What its queue cannot
 * hold is dropped and counted.
 */
void capture_write_in_background(struct capture_writer *writer, bool is_wanted);

/* Adds what the reader should know if the capture became full. */
void capture_note_overflow(struct capture_writer *writer);

/* Copies the record. A failure to write is kept for capture_flush, and ends all writing. */
void capture_add(struct capture_writer *writer, const struct record *record);

/* Adds a warning for whoever reads the report. */
PRINTF_LIKE(2, 3) void capture_notice(struct capture_writer *writer, const char *format, ...);

/* Adds the current value of a loss counter. */
void capture_loss(struct capture_writer *writer, const char *counter, uint64_t count);

/* Writes out what has been added. Returns 0, or the errno of the first failure so far. */
MUST_CHECK int capture_flush(struct capture_writer *writer);
int capture_failure(const struct capture_writer *writer); /* the same, with no writing */
