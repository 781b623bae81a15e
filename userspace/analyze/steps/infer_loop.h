// SPDX-License-Identifier: BSD-2-Clause
/*
 * Chooses, among the loops that a thread's stacks show it going round, the one whose turns are
 * steps. The others are epochs around it, and samples or layers inside it.
 */
#pragma once

#include "analyze/step.h"

enum glimpse_kind {
    GLIMPSE_SAMPLE,
    GLIMPSE_CALL,
    GLIMPSE_JITTED,
    GLIMPSE_READ, /* from a pipe or socket, by a thread with no Python stacks */
};

/* One look at a thread. */
struct glimpse {
    struct period period; /* an instant, except for a syscall */
    const struct stack *stack;
    uint16_t lap; /* as in a stack record */
    uint8_t kind;
};

struct loop_guess {
    enum step_method method;
    uint64_t path; /* of the loop's frame */
    size_t depth;  /* its index in a stack */
    uint32_t first_line, last_line;
    uint32_t work_line;         /* a turn that gets no further than this is an inner loop's */
    const struct stack *anchor; /* may be NULL */
    uint64_t shortest_ns;       /* a turn that is shorter is the same one, seen twice */
};

/* Returns false if no loop is convincing. */
bool guess_loop(const struct glimpse *glimpses, size_t count, struct loop_guess *guess);

/* Cuts a thread's glimpses into the turns of one loop. A zeroed one is outside the loop. */
struct turn_cutter {
    bool is_inside;
    bool has_worked;
    uint32_t earlier_line; /* than the guess's first; 0 if none has been seen */
    uint64_t start_ns;
    uint64_t seen_ns;
};

/* Returns the turn that this glimpse ends, or an empty period. */
struct period cut_turn(struct turn_cutter *cutter, const struct loop_guess *guess,
                       const struct glimpse *glimpse);
