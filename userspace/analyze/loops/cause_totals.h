// SPDX-License-Identifier: BSD-2-Clause
/* The lost time of one category in one loop, broken down by thread, stack, resource and so on. */
#pragma once

#include "analyze/core/step.h"
#include "analyze/core/time_totals.h"

/* The ways to break the time down. Each is keyed by a field of struct segment. */
enum totals_view {
    BY_THREAD,
    BY_PYTHON_STACK,
    BY_NATIVE_STACK,
    BY_RESOURCE, /* keyed by the segment's `resource` and `number` together */
    BY_HOLDER,   /* the thread that held the lock or the CPU */
    BY_HOLDER_STACK,
    BY_WAITING_STACK, /* the segment's `awaited_in` */
    BY_POOL,          /* the spinning thread pool; see cause_spinning_pool */
    TOTALS_VIEWS,
};

struct cause_totals {
    uint64_t lost_ns;
    /* Each of these is a portion of lost_ns. */
    uint64_t between_steps_ns;
    uint64_t input_ns;     /* The step thread was getting a batch. */
    uint64_t guessed_ns;   /* The activity was guessed from a function's name. */
    uint64_t displaced_ns; /* A loader had taken the model's CPU. */
    uint64_t stream_ns;    /* The wait was for a peer that streams without requests. */
    uint64_t gpu_labels_ns[GPU_LABELS];
    struct time_totals views[TOTALS_VIEWS];
};

void cause_totals_add(struct cause_totals *totals, const struct segment *segment,
                      bool is_between_steps);
void cause_totals_merge(struct cause_totals *totals, const struct cause_totals *from);
/* Sorts each view, the most time first. Call this before reading the views' items. */
void cause_totals_finish(struct cause_totals *totals);

/* Leaves the totals empty and ready for reuse. */
void cause_totals_deinit(struct cause_totals *totals);

/*
 * If most of the time is a thread pool spinning, returns the environment variable that limits the
 * pool's size. Otherwise returns NULL.
 */
const char *cause_spinning_pool(const struct cause_totals *totals);

/* Whether more than half of the lost time was on this thread. */
bool cause_is_mostly_on(const struct cause_totals *totals, const struct thread *thread);
