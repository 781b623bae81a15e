// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/flames/flame_table.h"

#include "base/hash.h"
#include "base/text.h"
#include "formats/records.h"

#define MAX_STACKS (1 << 21) /* any more are counted as their callers */
#define MAX_JOINS (1 << 18)

struct frame_key {
    const char *function;
    const char *file;
    uint32_t line;
    uint32_t kind;
};

struct frame_entry {
    struct frame_key key;
    struct flame_frame frame;
    UT_hash_handle hh;
};

struct address_pair {
    const void *outer;
    const void *inner;
};

struct stack_entry {
    struct address_pair key;
    struct flame_stack stack;
    UT_hash_handle hh;
};

struct joined_stacks {
    struct address_pair key;
    const struct flame_stack *stack;
    UT_hash_handle hh;
};

void flame_forget_joins(struct flame_table *table)
{
    hash_destroy(table->joined, free);
}

void flame_table_deinit(struct flame_table *table)
{
    flame_forget_joins(table);
    hash_destroy(table->frame_entries, free);
    hash_destroy(table->stack_entries, free);
    vector_deinit(&table->frames);
    vector_deinit(&table->stacks);
    string_pool_deinit(&table->strings);
}

static const struct flame_frame *keep_frame(struct flame_table *table, struct flame_frame frame)
{
    frame.function = intern(&table->strings, frame.function);
    frame.file = intern(&table->strings, frame.file);
    struct frame_key key = {frame.function, frame.file, frame.line, frame.kind};
    struct frame_entry *entry = hash_ensure(table->frame_entries, key);

    if (!entry->frame.id) {
        vector_push(&table->frames, &entry->frame);
        entry->frame = frame;
        entry->frame.id = (uint32_t)table->frames.count;
    }
    return &entry->frame;
}

const struct flame_stack *flame_call(struct flame_table *table, const struct flame_stack *caller,
                                     struct flame_frame frame)
{
    struct address_pair key = {caller, keep_frame(table, frame)};
    struct stack_entry *entry = hash_find(table->stack_entries, key);

    if (entry || table->stacks.count == MAX_STACKS)
        return entry ? &entry->stack : caller;
    entry = hash_ensure(table->stack_entries, key);
    vector_push(&table->stacks, &entry->stack);
    entry->stack = (struct flame_stack){caller, key.inner, (uint32_t)table->stacks.count,
                                        caller ? caller->depth + 1 : 1};
    return &entry->stack;
}

static const struct flame_stack *add_frames(struct flame_table *table,
                                            const struct flame_stack *caller,
                                            const struct stack *stack, size_t first,
                                            enum flame_kind kind)
{
    for (size_t i = first; stack && i < stack->depth; i++) {
        const struct frame *frame = &stack->frames[i];
        AUTO_FREE char *function = describe_function(frame);
        const char *file = *frame->function ? frame->file : NULL;

        if (file && starts_with(file, LIBRARY_PREFIX))
            file += strlen(LIBRARY_PREFIX);
        caller = flame_call(table, caller,
                            (struct flame_frame){
                                *function ? function : "[unknown]", file, frame->line, .kind = kind,
                                .is_users = file && kind == FLAME_PYTHON && frame->is_users});
    }
    return caller;
}

/* The interpreter's loop, and all that led to it, is what the Python frames show better. */
static size_t first_beneath_interpreter(const struct stack *native)
{
    for (size_t i = native ? native->depth : 0; i--;)
        if (starts_with(native->frames[i].function, "_PyEval_EvalFrame"))
            return i + 1;
    return 0;
}

const struct flame_stack *flame_join(struct flame_table *table, const struct stack *python,
                                     const struct stack *native)
{
    struct address_pair key = {python, native};
    const struct joined_stacks *known = hash_find(table->joined, key);
    const struct flame_stack *stack = NULL;

    if (known)
        return known->stack;
    if (python && python->is_cut)
        stack = flame_call(table, NULL, (struct flame_frame){STACK_CUT, .kind = FLAME_PYTHON});
    stack = add_frames(table, stack, python, 0, FLAME_PYTHON);
    stack = add_frames(table, stack, native, python ? first_beneath_interpreter(native) : 0,
                       FLAME_NATIVE);
    if (HASH_COUNT(table->joined) == MAX_JOINS)
        flame_forget_joins(table);
    return hash_ensure(table->joined, key)->stack = stack;
}

const struct flame_frame *flame_site(const struct flame_stack *stack)
{
    const struct flame_frame *python = NULL;

    for (const struct flame_stack *at = stack; at; at = at->caller) {
        const struct flame_frame *frame = at->frame;

        if (frame->kind != FLAME_PYTHON ||
            !has_own_name(&(struct frame){frame->function, frame->file}))
            continue;
        if (frame->is_users)
            return frame;
        python = python ?: frame;
    }
    return python ?: stack ? stack->frame : NULL;
}
