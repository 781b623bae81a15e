// SPDX-License-Identifier: BSD-2-Clause
/* Keeps each thread's previous Python stack, and compares it with the next. */
#include "collect/stacks/loop_frames.h"

#include "base/hash.h"
#include "base/os/liveness.h"
#include "base/vector.h"

#define MIN_THREADS_TO_PRUNE 64

struct thread_stack {
    uint32_t key;                       /* tid */
    VECTOR(struct python_frame) frames; /* the thread's previous stack */
    bool is_cut;
    UT_hash_handle hh;
};

static void thread_stack_destroy(struct thread_stack *thread)
{
    vector_deinit(&thread->frames);
    free(thread);
}

void loop_frame_finder_deinit(struct loop_frame_finder *finder)
{
    hash_destroy(finder->threads, thread_stack_destroy);
}

/*
 * Asks the kernel which threads are gone. Exit events cannot be used instead: they come through
 * another ring, often before the thread's last stacks.
 */
static void drop_ended_threads(struct loop_frame_finder *finder)
{
    /* NOLINTBEGIN(clang-analyzer-*): the analyser loses track of uthash's list */
    hash_for_each (thread, finder->threads) {
        if (task_is_gone(thread->key)) {
            HASH_DEL(finder->threads, thread);
            thread_stack_destroy(thread);
        }
    }
    finder->prune_at_count = 2UL * HASH_COUNT(finder->threads) + MIN_THREADS_TO_PRUNE;
    /* NOLINTEND(clang-analyzer-*) */
}

/*
 * If `longer` contains the outermost frame of `other`, drops that frame's callers and returns true.
 */
static bool trim_to_match(struct frame_list *longer, const struct frame_list *other)
{
    const struct python_frame *outermost = &other->frames[other->depth - 1];

    for (size_t i = longer->depth; i--;) {
        if (longer->frames[i].address == outermost->address &&
            longer->frames[i].code == outermost->code) {
            longer->depth = i + 1;
            return true;
        }
    }
    return false;
}

/*
 * A frame does not change while it waits for a call to return. So look at the outermost frame that
 * has changed. It has begun a new iteration if it is now at an earlier instruction, or at the same
 * instruction with different objects in its variables or on its value stack.
 */
static size_t find_loop_frame(struct frame_list before, struct frame_list now)
{
    if (!before.depth)
        return NO_LOOP_FRAME;
    if ((before.is_cut || now.is_cut) && !trim_to_match(&before, &now) &&
        !trim_to_match(&now, &before))
        return NO_LOOP_FRAME;
    while (before.depth && now.depth) {
        const struct python_frame *old = &before.frames[--before.depth];
        const struct python_frame *frame = &now.frames[--now.depth];

        if (frame->code != old->code || frame->fingerprint != old->fingerprint ||
            frame->position > old->position)
            return NO_LOOP_FRAME;
        if (frame->position < old->position || frame->slots != old->slots)
            return now.depth;
    }
    return NO_LOOP_FRAME;
}

size_t loop_frame_finder_add(struct loop_frame_finder *finder, uint32_t tid,
                             struct frame_list stack)
{
    if (!stack.depth)
        return NO_LOOP_FRAME;
    if (HASH_COUNT(finder->threads) >= finder->prune_at_count)
        drop_ended_threads(finder);
    struct thread_stack *thread = hash_ensure(finder->threads, tid);
    struct frame_list before = {
        .frames = thread->frames.items, .depth = thread->frames.count, .is_cut = thread->is_cut};
    size_t loop_frame = find_loop_frame(before, stack);

    vector_reserve(&thread->frames, stack.depth);
    memcpy(thread->frames.items, stack.frames, stack.depth * sizeof(*stack.frames));
    thread->frames.count = stack.depth;
    thread->is_cut = stack.is_cut;
    return loop_frame;
}
