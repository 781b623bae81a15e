// SPDX-License-Identifier: BSD-2-Clause
/* Writes a capture. Records may be added in any order. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "formats/records.h"

struct capture_writer;

/* Borrows `fd`, an empty file. */
struct capture_writer *capture_writer_create(int fd);

/* Discards what has not been flushed. */
void capture_writer_destroy(struct capture_writer *writer);
DEFINE_GUARD(struct capture_writer *, capture_writer_destroy)

/* Copies the record. A failure to write is kept for capture_flush, and ends all writing. */
void capture_add(struct capture_writer *writer, const struct record *record);

/* Adds a warning for whoever reads the report. */
PRINTF_LIKE(2, 3) void capture_notice(struct capture_writer *writer, const char *format, ...);

/* Adds the current value of a loss counter. */
void capture_loss(struct capture_writer *writer, const char *counter, uint64_t count);

/* Writes out what has been added. Returns 0, or the errno of the first failure so far. */
MUST_CHECK int capture_flush(struct capture_writer *writer);
