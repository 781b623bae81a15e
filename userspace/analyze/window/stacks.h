// SPDX-License-Identifier: BSD-2-Clause
/* Stacks, parsed once each. Equal stacks, and equal names in them, have equal addresses. */
#pragma once

#include <stdbool.h>

#include "base/intern.h"

struct frame {
    const char *function;
    const char *file; /* NULL for a frame that could not be named */
    uint32_t line;    /* 0 in native code */
    bool is_generator;
    bool is_users; /* named, and not in an installed module */
    uint64_t path; /* a hash of this function and of the lines that led to it */
};

struct stack {
    const char *text;
    bool is_cut;
    bool hands_off; /* it is in multiprocessing's own transport */
    bool awaits;    /* its innermost frame waits on a queue, a future, a thread or a pipe */
    size_t depth;
    struct frame frames[]; /* the outermost first */
};

struct stack_table {
    struct parsed_stack *parsed;
    struct string_pool names;
    size_t size_bytes;
};

/* NULL for NULL, and for a new stack once the table is full. */
const struct stack *stack_parse(struct stack_table *table, const char *text);
void stack_table_deinit(struct stack_table *table);

static inline const struct frame *innermost(const struct stack *stack)
{
    return &stack->frames[stack->depth - 1];
}

static inline bool is_same_function(const struct frame *a, const struct frame *b)
{
    return a->function == b->function && a->file == b->file;
}

/* Whether the function is anywhere in the stack, which may be NULL. */
bool stack_holds(const struct stack *stack, const struct frame *function);

/* Not a comprehension, a lambda or the like, which are best known by the function around them. */
bool has_own_name(const struct frame *frame);

/* The frame that says most to the job's author: their innermost function, if there is any. */
const struct frame *stack_site(const struct stack *stack);

/* Whether the call that the frame at `index` is making gets the next batch. */
bool is_fetching_at(const struct stack *stack, size_t index);

/* Whether a stack is fetching for the loop that `anchor`, a stack of its compute, is in. */
bool is_fetching_for(const struct stack *stack, const struct stack *anchor);

/* Demangled, and less its parameters. Code that has no symbol goes by its file. */
char *describe_function(const struct frame *frame);

/* "fetch_object (data.py:22)" */
char *describe_frame(const struct frame *frame);
