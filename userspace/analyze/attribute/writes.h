// SPDX-License-Identifier: BSD-2-Clause
/*
 * What a loop's file writes are for, where no library frame says. A small one in every step is a
 * log. Any other is a checkpoint, with the serialising that leads to it.
 */
#pragma once

#include "analyze/core/segment.h"
#include "analyze/window/thread_window.h"

/* What a loop's steps so far have shown. A zeroed one has seen none. */
struct write_patterns {
    struct id_set ordinary; /* the user's functions in steps that saved nothing */
    const char *last_file;  /* written in the step before */
    uint64_t saving_line;   /* of the last checkpoint's write; 0 if none */
};

void write_patterns_deinit(struct write_patterns *patterns);

/* The writes of one step. */
struct step_writes {
    enum activity activity;
    uint32_t pid;
    uint64_t saving_line;
    const struct frame *saver; /* a function that runs only to save; may be NULL */
};

/* Takes a step's segments, which need only their states, and learns from them. */
struct step_writes examine_writes(const struct thread_window *window,
                                  const struct thread *step_thread, const segment_list *segments,
                                  struct write_patterns *patterns);

/* ACTIVITY_OTHER for a segment that is no write of the loop's, and serialises for none. */
enum activity write_activity(const struct step_writes *writes, const struct segment *segment);
