// SPDX-License-Identifier: BSD-2-Clause
/* Reads an unpacked file in order, one buffer ("window") at a time, and keeps the first error. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/progress.h"
#include "import/input/unpack.h"

struct input_file {
    const struct unpacked_file *content;
    struct read_ahead *ahead; /* may be NULL */
    char *window;
    const char *at;         /* the next byte to parse */
    const char *end;        /* points to a NUL that stops scans; an 8-byte load here is safe */
    uint64_t window_offset; /* in the unpacked bytes */
    struct error *error;    /* the first error */
    struct progress progress;
};

/* Reads the first window. Call deinit even if this fails. */
MUST_CHECK struct error *input_file_init(struct input_file *input,
                                         const struct unpacked_file *content);
void input_file_deinit(struct input_file *input);

/* Reads the next window. Returns false at the end of the file, and after an error. */
bool input_file_refill(struct input_file *input);

static inline uint64_t input_file_offset(const struct input_file *input)
{
    return input->window_offset + (uint64_t)(input->at - input->window);
}

/* Stores the error "at byte N: MESSAGE", unless there is one already, and ends the input. */
PRINTF_LIKE(3, 4)
void input_file_fail(struct input_file *input, uint64_t offset, const char *format, ...);
void input_file_fail_truncated(struct input_file *input, uint64_t offset);

/*
 * Opens the whole content for random access. A pipe, a compressed file or an archive's member is
 * first copied to a scratch file. The caller closes `fd`.
 */
MUST_CHECK struct error *input_file_open_seekable(struct input_file *input, int *fd,
                                                  uint64_t *size_bytes);

/* Creates an unlinked file under TMPDIR. scratch_file_error describes a failure to use one. */
MUST_CHECK struct error *scratch_file_create(int *fd);
ERROR_CONSTRUCTOR struct error *scratch_file_error(int errnum);
