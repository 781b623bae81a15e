// SPDX-License-Identifier: BSD-2-Clause
/* Stacks as a tree of callers, which is what profiles and flame graphs are made of. */
#pragma once

#include "analyze/stacks/stacks.h"

enum flame_kind {
    FLAME_PYTHON,
    FLAME_NATIVE,
    FLAME_OPERATOR, /* from another profiler's file */
};

/* Its strings are users' text. Equal frames have equal addresses. */
struct flame_frame {
    const char *function; /* demangled; "..." for the callers that a deep stack lost */
    const char *file;     /* may be NULL. An installed module's is relative to its package's root */
    uint32_t line;        /* 0 outside Python */
    uint32_t id;          /* from 1, in order of appearance */
    enum flame_kind kind;
    bool is_users; /* Python code that is not in an installed module */
};

/* Equal stacks have equal addresses. The empty one is NULL. */
struct flame_stack {
    const struct flame_stack *caller;
    const struct flame_frame *frame;
    uint32_t id; /* from 1, in order of appearance, so a caller's is lower */
    uint32_t depth;
};

/* A zeroed one is empty. */
struct flame_table {
    struct frame_entry *frame_entries;
    struct stack_entry *stack_entries;
    struct joined_stacks *joined;
    VECTOR(const struct flame_frame *) frames; /* id - 1 */
    VECTOR(const struct flame_stack *) stacks; /* id - 1 */
    struct string_pool strings;
};

void flame_table_deinit(struct flame_table *table);
#define AUTO_FLAME_TABLE CLEANUP(flame_table_deinit)

/* `caller` with one more frame, whose strings are copied and whose id is ignored. */
const struct flame_stack *flame_call(struct flame_table *table, const struct flame_stack *caller,
                                     struct flame_frame frame);

/* Python's frames, then the native ones beneath the interpreter. Either may be NULL. */
const struct flame_stack *flame_join(struct flame_table *table, const struct stack *python,
                                     const struct stack *native);

/* Joins are remembered by address, so this must come before those stacks are freed. */
void flame_forget_joins(struct flame_table *table);

/* The frame that says most to the job's author, as in stack_site. NULL for NULL. */
const struct flame_frame *flame_site(const struct flame_stack *stack);
