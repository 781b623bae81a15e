// SPDX-License-Identifier: BSD-2-Clause
/*
 * Parses each distinct stack once. Stacks and the names in them are interned, so they can be
 * compared by address.
 */
#pragma once

#include "analyze/stacks/activities.h"
#include "base/intern.h"

struct frame {
    const char *function;
    const char *file; /* NULL for a frame that could not be named */
    uint32_t line;    /* 0 in native code */
    bool is_generator;
    bool is_user_defined; /* the user's own code: it has a file, outside any library */
    bool is_in_package;   /* the file is in a package that the activity rules list */
    uint8_t activity;     /* enum activity */
    uint8_t role;         /* enum frame_role */
    uint64_t id;          /* a hash of the function and the file, the same in any capture */
};

struct stack {
    const char *text;
    bool is_cut;         /* its outermost frames are missing */
    bool is_partial;     /* frames are missing, outermost or in the middle */
    bool awaits;         /* its innermost frame waits on a queue, a future, a thread or a pipe */
    bool is_in_worker;   /* the stack was taken in a DataLoader worker */
    unsigned activities; /* an ACTIVITY_BIT for each activity among its frames */
    unsigned roles;      /* a bit for each enum frame_role among its frames */
    uint16_t site;       /* the index of the frame that is most useful to show */
    uint16_t caller;     /* the index of the program's frame that began the activity, or `site` */
    size_t depth;
    struct frame frames[]; /* the outermost first */
};

/* A zeroed table is empty. */
struct stack_table {
    struct activity_rules rules;
    struct parsed_stack *parsed;
    struct known_function *functions;
    struct string_pool names;
    const char *script; /* the path of the most recently seen main script */
    size_t size_bytes;
    uint64_t dropped; /* stacks that were not parsed because the table was full */
};

void stack_table_deinit(struct stack_table *table);

/* The table owns the result. Returns NULL if `text` is NULL, or is new and the table is full. */
const struct stack *stack_parse(struct stack_table *table, const char *text);

static inline const struct frame *innermost(const struct stack *stack)
{
    return &stack->frames[stack->depth - 1];
}

static inline const struct frame *stack_site(const struct stack *stack)
{
    return &stack->frames[stack->site];
}

static inline const struct frame *stack_caller(const struct stack *stack)
{
    return &stack->frames[stack->caller];
}

/* The next three functions accept a NULL stack. */
static inline bool stack_has_activity(const struct stack *stack, enum activity activity)
{
    return stack && (stack->activities & ACTIVITY_BIT(activity));
}

static inline bool stack_has_role(const struct stack *stack, enum frame_role role)
{
    return stack && (stack->roles & 1U << role);
}

static inline enum activity stack_activity(const struct stack *stack)
{
    return main_activity(stack ? stack->activities : 0);
}

static inline bool is_same_function(const struct frame *a, const struct frame *b)
{
    return a->id == b->id;
}

/* Identifies a line of a function, in any capture. */
uint64_t frame_line_id(const struct frame *frame);

/* The function's name without its class. */
const char *frame_method(const struct frame *frame);

/* The outermost frame that is in the same function as `function`, or NULL. Accepts a NULL stack. */
const struct frame *stack_find(const struct stack *stack, const struct frame *function);

/* The outermost frame that has this activity, or NULL. */
const struct frame *stack_find_activity(const struct stack *stack, enum activity activity);

/* The innermost frame of the user's own code, or NULL. */
const struct frame *stack_user_frame(const struct stack *stack);

/*
 * False for a frame with no file, and for comprehensions, lambdas and the like, which are better
 * known by the function around them.
 */
bool has_own_name(const struct frame *frame);

enum fetch_evidence {
    NOT_FETCHING,
    FETCHING_BY_NAME, /* guessed from the function's name */
    FETCHING,         /* from an iterator, a generator or a queue */
};

/* Whether the call that the frame at `index` is making is a fetch of the next batch. */
enum fetch_evidence fetch_evidence_at(const struct stack *stack, size_t index);

/*
 * Whether `stack` is getting the next batch of a loop. `anchor` is a stack taken while that loop
 * was computing, and shows which frames may run the loop. Either may be NULL.
 */
enum fetch_evidence fetch_evidence_for(const struct stack *stack, const struct stack *anchor);

/*
 * The function's name, demangled and without parameters, or the file's name if there is no symbol.
 * The caller frees the result of each describe_ function.
 */
char *describe_function(const struct frame *frame);

/* The frame's file, relative to the library directory if it is in a library. May be NULL. */
const char *frame_path(const struct frame *frame);

/* For example, "fetch_object (data.py:22)". */
char *describe_frame(const struct frame *frame);

/* Like describe_frame, but shortens a long library path to "torch/.../linear.py". */
char *describe_frame_briefly(const struct frame *frame);
