// SPDX-License-Identifier: BSD-2-Clause
/* Stacks, parsed once each. Equal stacks, and equal names in them, have equal addresses. */
#pragma once

#include "analyze/stacks/activities.h"
#include "base/intern.h"

struct frame {
    const char *function;
    const char *file; /* NULL for a frame that could not be named */
    uint32_t line;    /* 0 in native code */
    bool is_generator;
    bool is_users;      /* named, and not in a library */
    bool is_in_package; /* one that the table of activities lists */
    uint8_t activity;   /* enum activity */
    uint8_t role;       /* enum frame_role */
    uint64_t id;        /* a hash of the function and the file, the same in any capture */
};

struct stack {
    const char *text;
    bool is_cut;         /* its outermost frames are missing */
    bool is_partial;     /* those, or some in the middle */
    bool awaits;         /* its innermost frame waits on a queue, a future, a thread or a pipe */
    bool is_in_worker;   /* of a DataLoader */
    unsigned activities; /* a bit for each that its frames name */
    unsigned roles;      /* the same */
    uint16_t site;       /* the index of the frame that says most to the job's author */
    uint16_t caller;     /* of the program's own frame that began its activity */
    size_t depth;
    struct frame frames[]; /* the outermost first */
};

/* A zeroed one is empty. */
struct stack_table {
    struct activity_rules rules;
    struct parsed_stack *parsed;
    struct known_function *functions;
    struct string_pool names;
    const char *script; /* the last that was seen */
    size_t size_bytes;
    uint64_t dropped; /* stacks that found it full */
};

void stack_table_deinit(struct stack_table *table);

/* NULL for NULL, and for a new stack once the table is full. */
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

/* The stack may be NULL. */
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

/* The outermost frame of that function in a stack, which may be NULL; or NULL. */
const struct frame *stack_find(const struct stack *stack, const struct frame *function);

/* The outermost frame that names the activity, or NULL. */
const struct frame *stack_find_activity(const struct stack *stack, enum activity activity);

/* The innermost frame of the user's own code, or NULL. */
const struct frame *stack_users_frame(const struct stack *stack);

/* Not a comprehension, a lambda or the like, which are best known by the function around them. */
bool has_own_name(const struct frame *frame);

enum fetch_evidence {
    NOT_FETCHING,
    FETCHING_BY_NAME, /* a guess */
    FETCHING,         /* from an iterator, a generator or a queue */
};

/* Whether the call that the frame at `index` is making gets the next batch. */
enum fetch_evidence fetch_evidence_at(const struct stack *stack, size_t index);

/* The same for the loop that `anchor`, a stack of its compute, is in. Either may be NULL. */
enum fetch_evidence fetch_evidence_for(const struct stack *stack, const struct stack *anchor);

/* Demangled, and less its parameters. Code that has no symbol goes by its file. */
char *describe_function(const struct frame *frame);

/* Its path within the library directory, or as recorded. NULL if it has none. */
const char *frame_path(const struct frame *frame);

/* "fetch_object (data.py:22)" */
char *describe_frame(const struct frame *frame);

/* The same for a screen, with a long library path cut to "torch/.../linear.py". */
char *describe_frame_briefly(const struct frame *frame);
