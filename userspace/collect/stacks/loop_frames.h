// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds the Python frame that has begun a new loop iteration, by comparing a thread's successive
 * stacks.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "formats/python_layout.h"

#define NO_LOOP_FRAME SIZE_MAX

/* The frames are innermost first. */
struct frame_list {
    const struct python_frame *frames;
    size_t depth;
    bool is_cut; /* the outermost frames are missing */
};

/* Zero this to initialise it. */
struct loop_frame_finder {
    struct thread_stack *threads;
    size_t prune_at_count; /* when there are this many threads, drop the ones that have exited */
};

void loop_frame_finder_deinit(struct loop_frame_finder *finder);

/*
 * Call with each of a thread's stacks, in order. Returns the index of the frame that has begun a
 * new iteration (the loop frame), or NO_LOOP_FRAME.
 */
size_t loop_frame_finder_add(struct loop_frame_finder *finder, uint32_t tid,
                             struct frame_list stack);
