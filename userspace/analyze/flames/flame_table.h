// SPDX-License-Identifier: BSD-2-Clause
/*
 * Stacks stored as a tree of callers. The exports of time by stack, such as flame graphs, are made
 * from it.
 */
#pragma once

#include "analyze/stacks/stacks.h"

enum flame_kind {
    FLAME_PYTHON,
    FLAME_NATIVE,
    FLAME_OPERATOR, /* from another profiler's file */
};

/*
 * The strings come from the traced job, so outputs must escape them. Equal frames share an address.
 */
struct flame_frame {
    const char *function; /* demangled; "..." stands for the callers cut from a deep stack */
    const char *file;     /* may be NULL; for an installed module, relative to its package's root */
    uint32_t line;        /* 0 outside Python */
    uint32_t id;          /* from 1, in order of appearance */
    enum flame_kind kind;
    bool is_user_defined; /* Python code that is not in an installed module */
};

/* Equal stacks share an address. The empty stack is NULL. */
struct flame_stack {
    const struct flame_stack *caller;
    const struct flame_frame *frame;
    uint32_t id; /* from 1, in order of appearance, so a caller's is lower */
    uint32_t depth;
};

/* A zeroed table is empty. */
struct flame_table {
    struct frame_entry *frame_entries;
    struct stack_entry *stack_entries;
    struct joined_stacks *joined;              /* flame_join's cache */
    VECTOR(const struct flame_frame *) frames; /* indexed by id - 1 */
    VECTOR(const struct flame_stack *) stacks; /* indexed by id - 1 */
    struct string_pool strings;
};

void flame_table_deinit(struct flame_table *table);
#define AUTO_FLAME_TABLE CLEANUP(flame_table_deinit)

/* Returns `caller` with one more frame. The frame's strings are copied, and its id is ignored. */
const struct flame_stack *flame_call(struct flame_table *table, const struct flame_stack *caller,
                                     struct flame_frame frame);

/*
 * Returns the Python frames, followed by the native frames that they called. Either stack may be
 * NULL.
 */
const struct flame_stack *flame_join(struct flame_table *table, const struct stack *python,
                                     const struct stack *native);

/* flame_join caches by address, so call this before freeing the stacks that it was given. */
void flame_forget_joins(struct flame_table *table);

/* The frame that is most useful to the job's author, chosen as in stack_site. NULL for NULL. */
const struct flame_frame *flame_site(const struct flame_stack *stack);
