// SPDX-License-Identifier: BSD-2-Clause
/* Finds the Python frame that has gone round a loop, by comparing a thread's successive stacks. */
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
    bool is_cut; /* the outermost are missing */
};

/* A zeroed one is empty. */
struct loop_frame_finder {
    struct thread_stack *threads;
    size_t sweep_at; /* the number of threads at which those that have ended are dropped */
};

void loop_frame_finder_deinit(struct loop_frame_finder *finder);

/* Takes each of a thread's stacks, in order. Returns the index of the frame, or NO_LOOP_FRAME. */
size_t loop_frame_finder_add(struct loop_frame_finder *finder, uint32_t tid,
                             struct frame_list stack);
