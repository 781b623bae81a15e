// SPDX-License-Identifier: BSD-2-Clause
/*
 * Makes one capture from a stretch of the history and, if there was one, a closer look.
 *
 * The history runs through all of it, and gives the threads and the marks, so steps have no seam.
 * Where the look has a thread, it gives that thread's cycles, syscalls and stacks instead.
 */
#pragma once

#include "capture/reader.h"

#define EXCERPT_MAX_PIDS 32

struct excerpt {
    struct period period;
    uint32_t pids[EXCERPT_MAX_PIDS]; /* with what they started; none means the whole host */
    uint32_t pid_count;
    char title[256];
    char owner[64]; /* may be empty */
    bool job_ended;
    bool includes_history_steps; /* else only the look's steps count for the verdict */
};

/*
 * `history_files` are consecutive, but for a NULL wherever the watch stopped. There may be none, or
 * `detailed` may be NULL. `fd` is an empty file.
 */
MUST_CHECK struct error *excerpt_write(const struct excerpt *excerpt,
                                       struct capture_reader *const *history_files,
                                       size_t file_count, struct capture_reader *detailed, int fd);
