// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/window/stacks.h"

#include <stdio.h>

#include "base/hash.h"
#include "base/text.h"
#include "formats/records.h"
#include "symbols/demangle.h"

#define MAX_TABLE_BYTES (48 << 20)
#define MAX_DEPTH 256

struct parsed_stack {
    struct stack *stack;
    UT_hash_handle hh;
    char text[];
};

/* Every list has a space on both sides of each word. */
static const char transport_modules[] =
    " multiprocessing/queues.py multiprocessing/connection.py multiprocessing/reduction.py"
    " multiprocessing/resource_sharer.py torch/multiprocessing/reductions.py ";
static const char waiting_modules[] =
    " threading.py queue.py selectors.py subprocess.py concurrent/futures/_base.py"
    " concurrent/futures/thread.py concurrent/futures/process.py multiprocessing/queues.py"
    " multiprocessing/connection.py multiprocessing/pool.py multiprocessing/popen_fork.py ";
static const char fetching_verbs[] = " load read fetch next augment preprocess tokenize collate ";

static bool is_in_modules(const struct frame *frame, const char *modules)
{
    return frame->file && starts_with(frame->file, LIBRARY_PREFIX) &&
           is_listed(modules, frame->file + strlen(LIBRARY_PREFIX));
}

/* Takes apart "function (file:line)", in place. */
static struct frame parse_frame(struct string_pool *names, char *text)
{
    struct frame frame = {.is_generator = starts_with(text, GENERATOR_PREFIX)};
    char *file = ends_with(text, ")") ? strstr(text, " (") : NULL;

    if (file) {
        *strrchr(file, ')') = '\0';
        *file = '\0';
        file += strlen(" (");
        char *colon = strrchr(file, ':');

        if (colon && colon[1] && !colon[1 + strspn(colon + 1, "0123456789")]) {
            frame.line = (uint32_t)strtoul(colon + 1, NULL, 10);
            *colon = '\0';
        }
    }
    /* Code that has no symbol is of use only by its file. */
    frame.function = intern(names, starts_with(text, "0x") ? "" : text + frame.is_generator);
    frame.file = intern(names, file);
    frame.is_users = file && !starts_with(file, LIBRARY_PREFIX);
    return frame;
}

static void find_traits(struct stack *stack)
{
    uint64_t path = 0;
    size_t waiter = stack->depth - 1;

    for (struct frame *frame = stack->frames; frame < stack->frames + stack->depth; frame++) {
        frame->path = path =
            hash_mix(hash_mix(path, (uintptr_t)frame->function), (uintptr_t)frame->file);
        path = hash_mix(path, frame->line);
        stack->hands_off =
            is_in_modules(frame, transport_modules) || (stack->hands_off && !frame->is_users);
    }
    /* Whether this one's lock is a queue's or the job's own depends on who called it. */
    if (waiter && is_in_modules(&stack->frames[waiter], " multiprocessing/synchronize.py "))
        waiter -= strcmp(stack->frames[waiter].function, "__enter__") == 0;
    stack->awaits = is_in_modules(&stack->frames[waiter], waiting_modules) ||
                    is_in_modules(&stack->frames[waiter], " multiprocessing/synchronize.py ");
}

static struct stack *parse(struct string_pool *names, const char *text)
{
    AUTO_FREE char *copy = copy_string(text);
    char *frames[MAX_DEPTH], *rest = copy;
    size_t depth = 0;

    while (rest && depth < MAX_DEPTH)
        frames[depth++] = strsep(&rest, ";");
    bool has_cut_mark = depth > 1 && strcmp(frames[depth - 1], STACK_CUT) == 0;

    depth -= has_cut_mark;
    struct stack *stack = allocate(1, sizeof(*stack) + depth * sizeof(struct frame));
    stack->is_cut = has_cut_mark || rest;
    stack->depth = depth;
    for (size_t i = 0; i < depth; i++)
        stack->frames[depth - 1 - i] = parse_frame(names, frames[i]);
    find_traits(stack);
    return stack;
}

const struct stack *stack_parse(struct stack_table *table, const char *text)
{
    struct parsed_stack *entry;

    if (!text)
        return NULL;
    size_t length = strlen(text);
    HASH_FIND(hh, table->parsed, text, length, entry);
    if (entry)
        return entry->stack;
    if (table->size_bytes + table->names.size_bytes > MAX_TABLE_BYTES)
        return NULL;

    entry = allocate(1, sizeof(*entry) + length + 1);
    entry->stack = parse(&table->names, text);
    entry->stack->text = memcpy(entry->text, text, length + 1);
    table->size_bytes += sizeof(*entry) + length + entry->stack->depth * sizeof(struct frame);
    HASH_ADD_KEYPTR(hh, table->parsed, entry->text, length, entry);
    return entry->stack;
}

static void parsed_destroy(struct parsed_stack *entry)
{
    free(entry->stack);
    free(entry);
}

void stack_table_deinit(struct stack_table *table)
{
    hash_destroy(table->parsed, parsed_destroy);
    string_pool_deinit(&table->names);
}

bool stack_holds(const struct stack *stack, const struct frame *function)
{
    for (size_t i = 0; stack && i < stack->depth; i++)
        if (is_same_function(&stack->frames[i], function))
            return true;
    return false;
}

bool has_own_name(const struct frame *frame)
{
    return frame->file && (frame->function[0] != '<' || strcmp(frame->function, "<module>") == 0);
}

const struct frame *stack_site(const struct stack *stack)
{
    const struct frame *named = NULL;

    for (size_t i = stack->depth; i--;) {
        if (!has_own_name(&stack->frames[i]))
            continue;
        if (stack->frames[i].is_users)
            return &stack->frames[i];
        named = named ?: &stack->frames[i];
    }
    return named ?: innermost(stack);
}

/* load_images, _read_shard, get_batch. */
static bool is_named_as_fetch(const char *function)
{
    char verb[16];

    function += strspn(function, "_");
    snprintf(verb, sizeof(verb), "%.*s", (int)strcspn(function, "_"), function);
    return is_listed(fetching_verbs, verb) ||
           (strstr(function, "_batch") && is_listed(" get make sample prepare ", verb));
}

bool is_fetching_at(const struct stack *stack, size_t index)
{
    if (index + 1 >= stack->depth)
        return false;
    const struct frame *callee = &stack->frames[index + 1];

    /* On its own, a generator expression is most often the argument of sum() or the like. */
    if (strcmp(callee->function, "<genexpr>") == 0)
        return callee != innermost(stack) && (callee[1].is_users || stack->awaits);
    if (!has_own_name(callee) && callee != innermost(stack))
        callee++;
    return callee->is_generator || strcmp(callee->function, "__next__") == 0 ||
           (callee->is_users ? is_named_as_fetch(callee->function)
                             : is_in_modules(callee, waiting_modules) &&
                                   is_listed(" get recv recv_bytes result ", callee->function));
}

bool is_fetching_for(const struct stack *stack, const struct stack *anchor)
{
    if (!anchor || stack->is_cut)
        return false;
    for (size_t i = 0; i < stack->depth && i < anchor->depth; i++) {
        if (!is_same_function(&stack->frames[i], &anchor->frames[i]))
            return false;
        if (stack->frames[i].line != anchor->frames[i].line)
            return is_fetching_at(stack, i);
    }
    return false;
}

char *describe_function(const struct frame *frame)
{
    if (!*frame->function && frame->file)
        return copy_string(frame->file);
    char *name = frame->line ? copy_string(frame->function) : demangle(frame->function);

    if (strcmp(name, frame->function) != 0)
        shorten_name(name);
    return name;
}

char *describe_frame(const struct frame *frame)
{
    AUTO_FREE char *name = describe_function(frame);

    if (!frame->file || !*frame->function)
        return take(name);
    if (!frame->line)
        return format_string("%s (%s)", name, frame->file);
    return format_string("%s (%s:%u)", name,
                         frame->is_users ? basename(frame->file)
                                         : frame->file + strlen(LIBRARY_PREFIX),
                         frame->line);
}
