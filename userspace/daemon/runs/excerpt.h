// SPDX-License-Identifier: BSD-2-Clause
/*
 * An excerpt is one capture, made from a period of the history and an optional detailed capture.
 *
 * Threads and marks come from the history throughout, so steps are continuous. While the detailed
 * capture covers a thread, that thread's cycles, syscalls and stacks come from the detailed
 * capture.
 */
#pragma once

#include "capture/reader.h"

#define EXCERPT_MAX_PIDS 32

struct excerpt {
    struct period period;
    uint32_t pids[EXCERPT_MAX_PIDS]; /* descendants are included too */
    uint32_t pid_count;              /* 0 for the whole host */
    char title[256];
    char owner[64]; /* a Kubernetes namespace or a user; may be empty */
    bool job_ended; /* all of `pids` have exited */
    /* if false, the verdict counts only the detailed capture's steps */
    bool includes_history_steps;
};

/*
 * Writes the excerpt to `fd`, an empty file. `history_files` are in time order, with a NULL
 * wherever the monitor was stopped. `file_count` may be 0, or `detailed` may be NULL, but not both.
 */
MUST_CHECK struct error *excerpt_write(const struct excerpt *excerpt,
                                       struct capture_reader *const *history_files,
                                       size_t file_count, struct capture_reader *detailed, int fd);
