// SPDX-License-Identifier: BSD-2-Clause
/*
 * Decides what a loop's file writes are for, when no library frame shows it. A small write to the
 * same file in every step is logging. Any other write counts as saving a model checkpoint, and so
 * does the serialising before it.
 */
#pragma once

#include "analyze/core/segment.h"
#include "analyze/window/thread_window.h"

/* What has been learnt from a loop's steps so far. Starts zeroed. */
struct write_patterns {
    /* The user's functions that ran in steps that saved nothing. */
    struct id_set non_saving_functions;
    const char *last_file; /* the file that the previous step wrote */
    uint64_t saving_line;  /* the frame_line_id of the last checkpoint's write, or 0 */
};

void write_patterns_deinit(struct write_patterns *patterns);

/* The writes of one step. */
struct step_writes {
    enum activity activity;    /* logging or checkpoint */
    uint32_t pid;              /* the step thread's process */
    uint64_t saving_line;      /* as in struct write_patterns */
    const struct frame *saver; /* a function that runs only in steps that save; may be NULL */
};

/* Classifies a step's writes and updates `patterns`. The segments need only their states set. */
struct step_writes examine_writes(const struct thread_window *window,
                                  const struct thread *step_thread, const segment_list *segments,
                                  struct write_patterns *patterns);

/* Returns ACTIVITY_OTHER unless the segment is one of the loop's writes or serialises for one. */
enum activity write_activity(const struct step_writes *writes, const struct segment *segment);
