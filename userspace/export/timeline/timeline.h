// SPDX-License-Identifier: BSD-2-Clause
/* The state that the parts of the XSpace export share while they fill a scene. */
#pragma once

#include "analyze/summary.h"
#include "export/timeline/scene.h"

/* In the order in which a thread's rows are shown. */
enum thread_row {
    ROW_SPANS,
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
    /* The events of its latest interval, which a later record may lengthen. */
    struct {
        struct row *row;
        size_t index;
    } latest[2];
    enum thread_state latest_state;
    uint64_t latest_limit_ns; /* how far they may be lengthened */
    uint64_t stack_end_ns;    /* of its latest stack's event */
};

struct timeline {
    const struct summary *summary;
    const struct loop_summary *main_loop; /* the one that XProf's step pages show; may be NULL */
    const struct model *model;            /* of the second reading, which is under way */
    struct scene scene;
    struct period_set detailed;
    size_t event_limit; /* the budget is met by estimate, so there is a hard limit too */
    bool has_hit_limit;

    struct plane *host;
    struct plane *cpus;
    struct thread_rows *threads; /* by index */
    struct keyed_row *keyed_rows;
    VECTOR(struct gpu_plane) gpus;
    VECTOR(struct memory_curve) curves;
    size_t gpu_curves; /* how many of the model's fit the budget */
    struct kernel_name *kernel_names;
    struct stack_table stacks;
    uint64_t wake_ups;
};

struct gpu_plane {
    uint32_t device;
    struct plane *plane;
    const struct loop_summary *loop; /* whose steps it shows; NULL if none */
};

/* Whether an event of this period is within the budget. */
bool timeline_shows(struct timeline *timeline, struct period period);

/* "python 1234". The names are those at the end of the recording. */
const char *timeline_thread_label(struct timeline *timeline, const struct thread *thread);
struct row *timeline_thread_row(struct timeline *timeline, const struct thread *thread,
                                enum thread_row kind);

/* The row of a CPU or a stream: "KIND ID", made when it is first asked for. */
struct row *timeline_numbered_row(struct timeline *timeline, struct plane *plane, const char *kind,
                                  uint32_t id);

/* Adds the group_id by which XProf knows a step of this loop. */
void timeline_add_group(struct row *row, const struct loop_summary *loop, size_t step_index);

void timeline_deinit(struct timeline *timeline);

/* timeline_host.c: each is a function of struct observer. */
void timeline_add_interval(void *context, const struct thread *thread,
                           const struct interval *interval);
void timeline_add_syscall(void *context, const struct thread *thread, const struct record *record);
void timeline_add_mark(void *context, const struct thread *thread, const struct record *record);
void timeline_add_span(void *context, const struct span *span);

/* timeline_stacks.c. Either stack may be NULL. */
void timeline_add_stack(void *context, const struct thread *thread, const struct record *record);
void timeline_add_stacks(struct row *row, const struct stack *python, const struct stack *native);

/* timeline_operators.c: those of another profiler's file. */
void timeline_add_host_op(void *context, const struct thread *thread, const struct record *record);

/* timeline_gpu.c */
void timeline_add_gpu_planes(struct timeline *timeline);
void timeline_add_gpu_call(void *context, const struct gpu_call *call,
                           const struct gpu_call_record *record);
void timeline_add_gpu_op(void *context, const struct gpu_op *op);
void timeline_forget_kernel_names(struct timeline *timeline);

/* timeline_memory.c. The plan comes first, and returns the most events that the rest will add. */
uint64_t timeline_plan_memory(struct timeline *timeline, uint64_t event_budget);
void timeline_add_memory(void *context, const struct memory_process *process,
                         const struct memory_reading *reading);
void timeline_add_memory_rows(struct timeline *timeline);
void timeline_forget_memory(struct timeline *timeline);

/* timeline_steps.c. Returns how many steps were too many to show. */
size_t timeline_add_steps(struct timeline *timeline);
size_t timeline_shown_steps(const struct loop_summary *loop);
/* XProf counts only what is in a step, so one whose batch came before its mark starts earlier. */
struct period timeline_step_period(const struct step *step);
/* The index of the step whose such period holds this time, or steps.count. */
size_t timeline_step_at(const struct loop_summary *loop, uint64_t time_ns);
void timeline_add_causes(struct timeline *timeline, struct row *row,
                         const struct loop_summary *loop);
