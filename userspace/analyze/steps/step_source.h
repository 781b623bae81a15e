// SPDX-License-Identifier: BSD-2-Clause
/*
 * A step source is one way to find steps. For each thread it has a finder, which is given that
 * thread's events and reports steps with loop_create and loop_add_step. A finder knows nothing of
 * accounting. To add a source, write a file like function.c and list it in sources.c.
 */
#pragma once

#include "analyze/steps/infer_loop.h"
#include "analyze/steps/loop_state.h"

#define MARK_SOURCE_BIT(source) (1U << (source))

/* What a finder works with. Everything that it points to lasts as long as the finder. */
struct finder_context {
    struct loop_table *loops;
    const struct thread *thread;
    struct thread_marks *marks; /* the finders of a thread fill these in together */
    const struct start_record *settings;
};

/* Any function but `init` may be NULL. `self` is the finder. */
struct step_source {
    size_t finder_bytes;
    void (*init)(void *self, const struct finder_context *context); /* `self` starts zeroed */
    void (*deinit)(void *self);

    /* `mark` gets the marks of the sources in `mark_sources`, and the other two their spans. */
    unsigned mark_sources;
    unsigned span_sources;
    bool is_per_process; /* all of a process's marks go to the finder of its main thread */
    void (*mark)(void *self, const struct record *record);
    void (*span_begin)(void *self, const struct span *span);
    void (*span_end)(void *self, const struct span *span);

    /* Finders are made only for threads that need one, so `wants_sample` may get a NULL `self`. */
    bool (*wants_sample)(const void *self, const struct start_record *settings,
                         const struct loop_sample *sample);
    void (*sample)(void *self, const struct loop_sample *sample);

    /* A launch of a CUDA graph. Only a thread that already has finders is told. */
    void (*graph_launch)(void *self, uint64_t time_ns);

    /* Marks have been found to give the job's steps until this time, which may be NEVER. */
    void (*marked_until)(void *self, uint64_t until_ns);

    /* No more events will come. If the thread has not ended, its open step is unfinished. */
    void (*finish)(void *self, bool has_ended, uint64_t latest_ns);

    /* The earliest time that a loop which it has yet to create may need; or NEVER. */
    uint64_t (*needs_from_ns)(const void *self);

    /* When the fetch of a batch that is under way began; or NEVER. */
    uint64_t (*open_fetch_ns)(const void *self);

    /* Called about once a second, to free what no step needs any more. */
    void (*trim)(void *self, uint64_t now_ns);
};
