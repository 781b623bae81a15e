// SPDX-License-Identifier: BSD-2-Clause
/* Interns frames and stacks, and joins Python stacks with native ones. */
#include "analyze/flames/flame_table.h"

#include "base/hash.h"
#include "base/text.h"
#include "formats/records.h"

#define MAX_STACKS (1 << 21) /* beyond this, a new stack's time goes to its caller */
#define MAX_JOINS (1 << 18)  /* flame_join's cache is emptied at this many entries */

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

static const struct flame_frame *intern_frame(struct flame_table *table, struct flame_frame frame)
{
    frame.function = intern(&table->strings, frame.function);
    frame.file = intern(&table->strings, frame.file);
    struct frame_key key = {
        .function = frame.function, .file = frame.file, .line = frame.line, .kind = frame.kind};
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
    struct address_pair key = {.outer = caller, .inner = intern_frame(table, frame)};
    struct stack_entry *entry = hash_find(table->stack_entries, key);

    if (entry)
        return &entry->stack;
    if (table->stacks.count == MAX_STACKS)
        return caller;
    entry = hash_ensure(table->stack_entries, key);
    vector_push(&table->stacks, &entry->stack);
    entry->stack = (struct flame_stack){
        .caller = caller,
        .frame = key.inner,
        .id = (uint32_t)table->stacks.count,
        .depth = caller ? caller->depth + 1 : 1,
    };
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
        caller = flame_call(
            table, caller,
            (struct flame_frame){
                .function = *function ? function : "[unknown]",
                .file = file,
                .line = frame->line,
                .kind = kind,
                .is_user_defined = file && kind == FLAME_PYTHON && frame->is_user_defined,
            });
    }
    return caller;
}

/*
 * The index after the innermost interpreter frame. The Python stack replaces the frames up to it.
 */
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
    struct address_pair key = {.outer = python, .inner = native};
    const struct joined_stacks *known = hash_find(table->joined, key);
    const struct flame_stack *stack = NULL;

    if (known)
        return known->stack;
    if (python && python->is_cut)
        stack = flame_call(table, NULL,
                           (struct flame_frame){.function = STACK_CUT, .kind = FLAME_PYTHON});
    stack = add_frames(table, stack, python, 0, FLAME_PYTHON);
    stack = add_frames(table, stack, native, python ? first_beneath_interpreter(native) : 0,
                       FLAME_NATIVE);
    if (HASH_COUNT(table->joined) == MAX_JOINS)
        flame_forget_joins(table);
    hash_ensure(table->joined, key)->stack = stack;
    return stack;
}

const struct flame_frame *flame_site(const struct flame_stack *stack)
{
    const struct flame_frame *python = NULL;

    for (const struct flame_stack *at = stack; at; at = at->caller) {
        const struct flame_frame *frame = at->frame;

        if (frame->kind != FLAME_PYTHON ||
            !has_own_name(&(struct frame){.function = frame->function, .file = frame->file}))
            continue;
        if (frame->is_user_defined)
            return frame;
        python = python ?: frame;
    }
    if (python)
        return python;
    return stack ? stack->frame : NULL;
}
