// SPDX-License-Identifier: BSD-2-Clause
/* A timeline under construction. The XSpace, Chrome and HTML exports all build one. */
#pragma once

#include "analyze/summary/summary.h"
#include "base/hash.h"
#include "export/timeline/planes.h"

/* The kinds of row that a thread has, in the order in which they are shown. */
enum thread_row {
    ROW_SPANS, /* named ranges and instant marks */
    ROW_OPERATORS,
    ROW_STATES,
    ROW_STACKS,
    ROW_SYSCALLS,
    ROW_CUDA_CALLS,
    THREAD_ROWS,
};

struct thread_rows {
    struct row *rows[THREAD_ROWS];
    char *label;
    /*
     * The events of the thread's latest interval, which a later record may lengthen: [0] in the
     * thread's row of states and, if it was running, [1] in the CPU's row.
     */
    struct {
        struct row *row;
        size_t index;
    } latest[2];
    enum thread_state latest_state;
    uint64_t latest_limit_ns; /* the events in `latest` may be lengthened up to this time */
    uint64_t stack_end_ns;    /* the end of the thread's latest stack event */
};

/* Identifies the row of a CPU or a GPU stream. */
struct row_key {
    const struct plane *plane;
    uint64_t id;
};

struct keyed_row {
    struct row_key key;
    struct row *row;
    UT_hash_handle hh;
};

struct timeline {
    const struct summary *summary;
    const struct loop_summary *main_loop; /* the loop on XProf's step pages; may be NULL */
    const struct model *model;            /* set only while the capture is being read again */
    struct plane_set plane_set;
    struct period_set detailed; /* the periods whose events are shown */
    size_t event_limit; /* a hard cap, since `detailed` is chosen from estimated event counts */
    bool has_hit_limit;

    struct plane *host;
    struct plane *cpus;
    struct thread_rows *threads; /* by thread index */
    struct keyed_row *keyed_rows;
    VECTOR(struct gpu_plane) gpus;
    VECTOR(struct memory_curve) curves;
    size_t gpu_curve_count; /* how many of the model's GPU memory curves are shown */
    struct kernel_name *kernel_names;
    struct stack_table stacks;
    uint64_t wake_up_count;
};

struct gpu_plane {
    uint32_t device;
    struct plane *plane;
    const struct loop_summary *loop; /* the loop whose steps the plane shows, or NULL */
};

/*
 * Whether to add an event: true if its period overlaps `detailed` and the timeline is still under
 * `event_limit`.
 */
bool timeline_shows(struct timeline *timeline, struct period period);

/* Returns a label such as "python 1234", with the thread's final name. The timeline owns it. */
const char *timeline_thread_label(struct timeline *timeline, const struct thread *thread);
struct row *timeline_thread_row(struct timeline *timeline, const struct thread *thread,
                                enum thread_row kind);

/* Returns the row of a CPU or a GPU stream, named "KIND ID". Creates the row on first use. */
struct row *timeline_numbered_row(struct timeline *timeline, struct plane *plane, const char *kind,
                                  uint32_t id);

/* Tags the row's latest event with the group_id by which XProf identifies the step. */
void timeline_add_step_id(struct row *row, const struct loop_summary *loop, size_t step_index);

/* Adds stacks to the row's latest event. Either may be NULL. */
void timeline_add_stacks(struct row *row, const struct stack *python, const struct stack *native);
