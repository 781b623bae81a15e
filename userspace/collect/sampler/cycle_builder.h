// SPDX-License-Identifier: BSD-2-Clause
/*
 * Rebuilds a thread's cycles from periodic readings of the scheduler's totals. The totals say how
 * long the thread ran, waited for a CPU and was blocked between two readings. The states at the two
 * readings suggest the order. So the lengths are measured, but a change of state can be misplaced
 * by as much as the time between readings.
 *
 * The totals of a thread that is not blocked lag behind (see struct task_counters), and the
 * shortfall looks like blocked time. So readings are held until later ones show what it was.
 */
#pragma once

#include "base/clock.h"
#include "base/vector.h"
#include "collect/sampler/task_files.h"

/* Why a thread waited for a CPU. Zeroed if that is not known. */
struct delay_cause {
    double throttled_share; /* the part of the wait that a quota caused */
    const char *cgroup;
    uint32_t quota_millicpus;
    const char *preemptor;
    uint32_t preemptor_pid;
    uint32_t preemptor_tid;
};

struct reading {
    uint64_t time_ns;
    struct task_counters counters;
    bool is_blocked;          /* in a wait that no earlier reading saw */
    struct delay_cause delay; /* for the waits for a CPU that ended since the previous reading */
};

struct built_cycle {
    uint64_t end_ns;
    uint64_t running_ns;
    uint64_t blocked_ns;
    uint64_t runnable_ns;
    bool was_seen; /* the wait is the one that the latest blocked reading saw */
    struct delay_cause delay;
};

typedef void cycle_sink(void *context, const struct built_cycle *cycle);

struct cycle_builder {
    cycle_sink *sink;
    void *context;
    uint64_t placed_ns;          /* the time before this has been given a state */
    struct task_counters placed; /* the totals that this placed time accounts for */
    uint64_t running_ns;         /* running time just before placed_ns that is not yet sent */
    uint64_t blocked_seen_ns;    /* if not 0, a wait begins at placed_ns and lasted until this */
    VECTOR(struct reading) held;
    /*
     * Periods in which the thread is likely to have been off its CPU, in order. The caller adds
     * them, and blocked time is placed in them if it fits. An unfinished one ends at UINT64_MAX.
     */
    VECTOR(struct period) hints;
};

/* `first` gives the totals at the time when the thread's cycles are to begin. */
void cycle_builder_init(struct cycle_builder *builder, const struct reading *first,
                        cycle_sink *sink, void *context);
void cycle_builder_deinit(struct cycle_builder *builder);

/* Adds a reading of a thread that has run, or could run. Sends the cycles that are now known. */
void cycle_builder_add(struct cycle_builder *builder, const struct reading *reading);
/* Notes that the thread's wait has lasted until this time. */
void cycle_builder_still_blocked(struct cycle_builder *builder, uint64_t time_ns);
/*
 * Sends the cycles of all the held readings. If the thread is blocked, fills in `open` with its
 * unfinished cycle and returns true.
 */
bool cycle_builder_flush(struct cycle_builder *builder, struct built_cycle *open);
