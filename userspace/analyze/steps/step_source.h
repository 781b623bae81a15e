// SPDX-License-Identifier: BSD-2-Clause
/*
 * A step source is one way to find steps. A finder is a source's state for one thread: it receives
 * that thread's events, and reports steps with loop_create and loop_add_step. Finders do no time
 * accounting. To add a source, write a file like function.c and list it in sources.c.
 */
#pragma once

#include "analyze/steps/infer_loop.h"
#include "analyze/steps/loop_state.h"

#define MARK_SOURCE_BIT(source) (1U << (source))

/* `source` comes from a capture, so it may be any number. */
static inline bool has_mark_source(uint32_t mask, uint32_t source)
{
    return source < 32 && (mask & MARK_SOURCE_BIT(source));
}

/* Passed to a finder's `init`. Everything that it points to lasts as long as the finder. */
struct finder_context {
    struct loop_table *loops;
    const struct thread *thread;
    struct thread_marks *marks; /* shared by all the finders of the thread */
    const struct start_record *settings;
};

/* Every function except `init` may be NULL. `self` is the finder. */
struct step_source {
    size_t finder_bytes;
    void (*init)(void *self, const struct finder_context *context); /* `self` starts zeroed */
    void (*deinit)(void *self);

    /*
     * `mark` receives marks from `mark_sources`. `span_begin` and `span_end` receive spans from
     * `span_sources`. Both masks are made of MARK_SOURCE_BIT values.
     */
    unsigned mark_sources;
    unsigned span_sources;
    bool is_per_process; /* all of a process's marks go to the finder of its main thread */
    void (*mark)(void *self, const struct record *record);
    void (*span_begin)(void *self, const struct span *span);
    void (*span_end)(void *self, const struct span *span);

    /* Finders are created on demand, so `wants_sample` may be called with a NULL `self`. */
    bool (*wants_sample)(const void *self, const struct start_record *settings,
                         const struct loop_sample *sample);
    void (*sample)(void *self, const struct loop_sample *sample);

    /* Called when the thread launches a CUDA graph, but only if it already has finders. */
    void (*graph_launch)(void *self, uint64_t time_ns);

    /* Tells the finder that marks define the job's steps up to `until_ns`, which may be NEVER. */
    void (*marked_until)(void *self, uint64_t until_ns);

    /*
     * Called after the last event. If `has_ended` is false, the thread is still running, so its
     * step in progress is incomplete.
     */
    void (*finish)(void *self, bool has_ended, uint64_t latest_ns);

    /*
     * Returns the earliest time whose data is needed for a loop that the finder has yet to create,
     * or NEVER.
     */
    uint64_t (*needs_from_ns)(const void *self);

    /* Returns the start of the fetch that is in progress, or NEVER. */
    uint64_t (*open_fetch_ns)(const void *self);

    /* Called about once a second, to free what no step needs any more. */
    void (*trim)(void *self, uint64_t now_ns);
};
