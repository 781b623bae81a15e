// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/attribute/writes.h"

#include "base/hash.h"

#define LEAST_WRITING_NS MILLISECOND /* less is a line in a log */
#define MAX_FUNCTIONS 65536

struct function_key {
    const char *function;
    const char *file;
};

struct known_function {
    struct function_key key;
    UT_hash_handle hh;
};

void function_set_deinit(struct function_set *set)
{
    hash_destroy(set->functions, free);
}

static struct function_key key_of(const struct frame *frame)
{
    return (struct function_key){frame->function, frame->file};
}

static void note_ordinary(const struct segment *segments, size_t count,
                          struct function_set *ordinary)
{
    for (size_t i = 0; i < count && HASH_COUNT(ordinary->functions) < MAX_FUNCTIONS; i++) {
        const struct stack *stack = segments[i].python;

        /* A sample from the next step, or the last, may well be of its checkpoint. */
        if (!stack || segments[i].seen_ns < segments[0].period.start_ns ||
            segments[i].seen_ns > segments[count - 1].period.end_ns)
            continue;
        for (size_t depth = 0; depth < stack->depth; depth++)
            hash_ensure(ordinary->functions, key_of(&stack->frames[depth]));
    }
}

static bool is_ordinary(const struct function_set *ordinary, const struct frame *frame)
{
    return hash_find(ordinary->functions, key_of(frame)) != NULL;
}

/* A loop that saves in every step has no ordinary ones, and then only a name can tell. */
static const struct frame *find_saver(const struct stack *stack,
                                      const struct function_set *ordinary)
{
    for (const struct frame *frame = stack->frames + 1; frame <= innermost(stack); frame++)
        if (ordinary->functions
                ? !is_ordinary(ordinary, frame)
                : strstr(frame->function, "save") || strstr(frame->function, "checkpoint"))
            return frame;
    return NULL;
}

void widen_checkpoint(struct segment *segments, size_t count, bool is_step,
                      struct function_set *ordinary)
{
    const struct segment *longest = NULL;
    uint64_t writing_ns = 0;

    for (const struct segment *segment = segments; segment < segments + count; segment++) {
        if (segment->part != PART_CHECKPOINT || !segment->python)
            continue;
        writing_ns += segment->lost_ns;
        longest = !longest || segment->lost_ns > longest->lost_ns ? segment : longest;
    }
    if (!longest || writing_ns < LEAST_WRITING_NS) {
        note_ordinary(segments, is_step ? count : 0, ordinary);
        return;
    }
    const struct frame *saver = find_saver(longest->python, ordinary);

    for (struct segment *segment = segments; saver && segment < segments + count; segment++) {
        if (segment->part == PART_CHECKPOINT || segment->part == PART_CPU_QUOTA ||
            segment->part == PART_CPU_CONTENTION || !stack_holds(segment->python, saver))
            continue;
        segment->part = PART_CHECKPOINT;
        segment->number = 0;
    }
}
