// SPDX-License-Identifier: BSD-2-Clause
/* Reads a capture, binary or text, in time order and in memory that does not grow with it. */
#pragma once

#include "base/clock.h"
#include "base/error.h"
#include "formats/records.h"

struct capture_reader;

MUST_CHECK struct error *capture_open(const char *path, struct capture_reader **reader);
/* Takes `fd`. `path` is for messages. */
MUST_CHECK struct error *capture_open_fd(int fd, const char *path, struct capture_reader **reader);
void capture_close(struct capture_reader *reader);
DEFINE_GUARD(struct capture_reader *, capture_close)
#define AUTO_CAPTURE CLEANUP(capture_close_indirect)

/* Whether the file begins as a capture does, in either form. */
bool is_capture_file(int fd);

/* From the first record to the last. */
struct period capture_period(const struct capture_reader *reader);

/* Of the binary form, when it was opened. */
uint64_t capture_size_bytes(const struct capture_reader *reader);

/* May change a record before any sink gets it. Strings that it puts in last until its next call. */
typedef void record_filter(void *context, struct record *record);
void capture_set_filter(struct capture_reader *reader, record_filter *filter, void *context);
bool capture_has_filter(const struct capture_reader *reader);

typedef void record_sink(void *context, const struct record *record);

/*
 * Hands every record to `sink`, and may be called again. Damage costs only the chunks that it
 * touches, and is reported last, as a loss record.
 */
MUST_CHECK struct error *capture_read(struct capture_reader *reader, record_sink *sink,
                                      void *context);

/* Seconds of the busiest recording, and about one second's work for the analysis. */
#define FOLLOW_LAG_BYTES (16 << 20)

/*
 * For a capture that is still being written. The next capture_read stays `lag_bytes` behind its
 * end, since records come late, and calls `await_growth` to wait for more until that returns false.
 * It fails with ESTALE if a record comes later still.
 */
void capture_follow(struct capture_reader *reader, uint64_t lag_bytes,
                    bool (*await_growth)(void *context), void *context);

/*
 * capture_read limits how far the heap may grow, whichever of the sink's tables takes it. These two
 * give the same limit to a pass over data that came from the capture. The check is cheap enough
 * for each item, and refuses the capture once the limit is passed.
 */
void capture_reset_memory_limit(struct capture_reader *reader);
void capture_check_memory_limit(struct capture_reader *reader);

/* For a sink that keeps something for which it has a limit of its own: the reading may use more. */
void capture_allow_memory(struct capture_reader *reader, uint64_t size_bytes);

/* For a sink to call: it gets no more records, and capture_read says which limit was passed. */
void capture_refuse(struct capture_reader *reader, const char *limit, const char *of_what);

/* The same error, for a refusal that came after the reading; or NULL. */
MUST_CHECK struct error *capture_take_refusal(struct capture_reader *reader);
