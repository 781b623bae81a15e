// SPDX-License-Identifier: BSD-2-Clause
/* Reads a binary or text capture in time order. Memory use does not grow with the capture. */
#pragma once

#include "base/clock.h"
#include "base/error.h"
#include "formats/records.h"

struct capture_reader;

MUST_CHECK struct error *capture_open(const char *path, struct capture_reader **reader);
/* Takes ownership of `fd`. `path` is used in error messages. */
MUST_CHECK struct error *capture_open_fd(int fd, const char *path, struct capture_reader **reader);
void capture_close(struct capture_reader *reader);
DEFINE_GUARD(struct capture_reader *, capture_close)
#define AUTO_CAPTURE CLEANUP(capture_close_indirect)

/* Whether the file starts with the magic of a binary or text capture. */
bool is_capture_file(int fd);

/* The period from the first record to the last. */
struct period capture_period(const struct capture_reader *reader);

/* The size of the capture's binary form, when it was opened. */
uint64_t capture_size_bytes(const struct capture_reader *reader);

/*
 * A filter may change a record before the sink gets it. Strings that the filter adds must stay
 * valid until its next call.
 */
typedef void record_filter(void *context, struct record *record);
void capture_set_filter(struct capture_reader *reader, record_filter *filter, void *context);
bool capture_has_filter(const struct capture_reader *reader);

typedef void record_sink(void *context, const struct record *record);

/*
 * Passes every record to `sink`. Each call starts from the beginning. Damaged chunks are skipped,
 * and are reported at the end in a loss record.
 */
MUST_CHECK struct error *capture_read(struct capture_reader *reader, record_sink *sink,
                                      void *context);

/*
 * The usual `lag_bytes` for capture_follow. It is a few seconds of the busiest recording, and about
 * one second's work for the analysis.
 */
#define FOLLOW_LAG_BYTES (16 << 20)

/*
 * Follows a capture that is still being written. The next capture_read stays `lag_bytes` behind the
 * end of the file, because records arrive out of order. To wait for more data it calls
 * `await_growth`, which returns false once the file is complete. The read fails with ESTALE if a
 * record arrives later than the lag allows.
 */
void capture_follow(struct capture_reader *reader, uint64_t lag_bytes,
                    bool (*await_growth)(void *context), void *context);

/*
 * capture_read limits the growth of the whole heap, including the sink's tables. These two
 * functions apply the same limit to a later pass over data from the capture. The check is cheap
 * enough to call for each item, and calls capture_refuse once the limit is exceeded.
 */
void capture_reset_memory_limit(struct capture_reader *reader);
void capture_check_memory_limit(struct capture_reader *reader);

/*
 * Adds to the current read's memory limit, for data on which the sink has a size limit of its own.
 */
void capture_allow_memory(struct capture_reader *reader, uint64_t size_bytes);

/*
 * Called by a sink that has reached a limit. The sink gets no more records, and capture_read
 * returns an error that says "it needs more than `limit` `of_what`".
 */
void capture_refuse(struct capture_reader *reader, const char *limit, const char *of_what);

/* Returns and clears the error of a refusal made outside capture_read, or NULL if none. */
MUST_CHECK struct error *capture_take_refusal(struct capture_reader *reader);
