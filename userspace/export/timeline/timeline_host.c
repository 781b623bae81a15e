// SPDX-License-Identifier: BSD-2-Clause
/* Adds thread states, wake-ups, syscalls, ranges and stacks to a timeline. */
#include "export/timeline/timeline_host.h"

#include <stdio.h>

#include "base/text.h"
#include "export/timeline/timeline_steps.h"

#define WAKE_UP_FLOW_BIT (UINT64_C(1) << 55) /* keeps wake-up flow ids distinct from launch ids */
#define NAME_BYTES 96

static void remember_latest(struct thread_rows *rows, size_t which, struct row *row)
{
    rows->latest[which].row = row;
    rows->latest[which].index = row->events.count - 1;
}

/*
 * An interval arrives in pieces if it was first reported before it ended. Extends the previous
 * piece's events over `period`, and returns the part of `period` that they could not cover.
 */
static struct period lengthen_latest(struct thread_rows *rows, struct period period)
{
    uint64_t end_ns = min_u64(period.end_ns, rows->latest_limit_ns),
             covered_until_ns = period.start_ns;

    for (size_t i = 0; i < ARRAY_LENGTH(rows->latest) && rows->latest[i].row; i++) {
        struct period *latest = &rows->latest[i].row->events.items[rows->latest[i].index].period;

        if (latest->end_ns == period.start_ns)
            latest->end_ns = covered_until_ns = end_ns;
    }
    return (struct period){covered_until_ns, period.end_ns};
}

/* XProf counts the training process's on-CPU time as compute, so split that time by step. */
static void add_running(struct timeline *timeline, const struct thread *thread,
                        struct period period, uint32_t cpu)
{
    struct thread_rows *rows = &timeline->threads[thread->index];
    struct row *row = timeline_thread_row(timeline, thread, ROW_STATES);
    struct row *cpu_row = timeline_numbered_row(timeline, timeline->cpus, "CPU", cpu);
    const struct loop_summary *loop = timeline->main_loop;
    size_t steps = loop && loop->loop->thread->pid == thread->pid ? loop->steps.count : 0;
    size_t index = steps ? loop_summary_seek(loop, period.start_ns) : 0;

    while (period_length(period)) {
        struct period step = index < steps ? timeline_step_period(&loop->steps.items[index])
                                           : (struct period){UINT64_MAX, UINT64_MAX};
        bool is_in_step = step.start_ns <= period.start_ns;
        uint64_t limit_ns = is_in_step ? step.end_ns : step.start_ns;
        struct period piece = {period.start_ns, min_u64(period.end_ns, limit_ns)};

        if (timeline_shows(timeline, piece)) {
            row_add_event(row, piece, "running", NULL);
            row_add_number(row, STAT_CPU, cpu);
            if (is_in_step)
                timeline_add_step_id(row, loop, index);
            row_add_event(cpu_row, piece, timeline_thread_label(timeline, thread), NULL);
            remember_latest(rows, 0, row);
            remember_latest(rows, 1, cpu_row);
            rows->latest_limit_ns = limit_ns;
        }
        period.start_ns = piece.end_ns;
        if (is_in_step)
            index++;
    }
}

static void add_blocked(struct row *row, struct period period, const struct cycle_record *cycle)
{
    char name[NAME_BYTES];

    snprintf(name, sizeof(name), "blocked%s%s", cycle->syscall ? " in " : "", cycle->syscall ?: "");
    row_add_event(row, period, name, NULL);
    row_add_text(row, STAT_RESOURCE, cycle->resource);
    row_add_text(row, STAT_KERNEL_STACK, cycle->kernel_stack);
    if (cycle->flags & CYCLE_IOWAIT)
        row_add_text(row, STAT_NOTE, "waiting for I/O");
    else if (cycle->flags & CYCLE_UNINTERRUPTIBLE)
        row_add_text(row, STAT_NOTE, "uninterruptible");
}

/* A softirq counts as a thread for loopback traffic, since it runs on the sender's own thread. */
static bool was_woken_by_thread(const struct cycle_record *cycle)
{
    bool is_loopback = cycle->resource && (starts_with(cycle->resource, "127.") ||
                                           starts_with(cycle->resource, "[::1]"));

    return cycle->wake_context == WAKE_TASK || (cycle->wake_context == WAKE_SOFTIRQ && is_loopback);
}

static void add_runnable(struct timeline *timeline, struct row *row, struct period period,
                         const struct cycle_record *cycle)
{
    const struct thread *waker = thread_find(&timeline->model->threads, cycle->waker_tid);

    row_add_event(row, period, "waiting for a CPU", NULL);
    if (cycle->wake_context == WAKE_UNKNOWN)
        return;
    if (!was_woken_by_thread(cycle)) {
        row_add_text(row, STAT_WOKEN_BY, "an interrupt");
    } else if (!waker || (waker->has_exited && waker->known_until_ns < period.start_ns)) {
        row_add_text(row, STAT_WOKEN_BY, "a thread outside the job");
    } else {
        struct row *source = timeline_thread_row(timeline, waker, ROW_STATES);
        uint64_t flow = WAKE_UP_FLOW_BIT | ++timeline->wake_up_count;

        row_add_text(row, STAT_WOKEN_BY, timeline_thread_label(timeline, waker));
        row_add_flow(row, FLOW_TARGET, FLOW_WAKE_UP, flow);
        row_add_event(source, (struct period){period.start_ns, period.start_ns}, "wakes", NULL);
        row_add_flow(source, FLOW_SOURCE, FLOW_WAKE_UP, flow);
    }
}

void timeline_add_interval(void *context, const struct thread *thread,
                           const struct interval *interval)
{
    struct timeline *timeline = context;
    struct thread_rows *rows = &timeline->threads[thread->index];
    struct period period = interval->period;

    if (interval->continues && rows->latest_state == interval->state)
        period = lengthen_latest(rows, period);
    if (!period_length(period) || !timeline_shows(timeline, period))
        return;
    rows->latest_state = interval->state;
    rows->latest[0].row = rows->latest[1].row = NULL;
    if (interval->state == STATE_RUNNING) {
        add_running(timeline, thread, period, interval->cycle->cpu);
        return;
    }

    struct row *row = timeline_thread_row(timeline, thread, ROW_STATES);
    rows->latest[0].row = row;
    rows->latest[0].index = row->events.count;
    rows->latest_limit_ns = UINT64_MAX;
    if (interval->state == STATE_BLOCKED)
        add_blocked(row, period, interval->cycle);
    else
        add_runnable(timeline, row, period, interval->cycle);
}

void timeline_add_syscall(void *context, const struct thread *thread, const struct record *record)
{
    const struct syscall_record *call = &record->syscall;
    struct period period = {sub_sat(record->time_ns, call->duration_ns), record->time_ns};
    char name[NAME_BYTES];

    if (!timeline_shows(context, period))
        return;
    struct row *row = timeline_thread_row(context, thread, ROW_SYSCALLS);

    /* XProf's Op Stats page lists events named NAME:Type. */
    snprintf(name, sizeof(name), "%s:Syscall", call->name ?: "unknown");
    row_add_event(row, period, name, call->name);
    row_add_text(row, STAT_RESOURCE, call->resource);
    row_add_number(row, STAT_RESULT, (uint64_t)call->result);
}

/* The user's text goes in the label, since XProf would interpret a name like "train" or "a:B". */
static void add_range(struct timeline *timeline, const struct thread *thread, struct period period,
                      const char *label, const char *note)
{
    if (!timeline_shows(timeline, period))
        return;
    struct row *row = timeline_thread_row(timeline, thread, ROW_SPANS);

    row_add_event(row, period, "range", label && *label ? label : NULL);
    row_add_text(row, STAT_NOTE, note);
}

void timeline_add_span(void *context, const struct span *span)
{
    add_range(context, span->thread, span->period, span->name,
              span->is_cut ? "its end was not recorded" : NULL);
}

void timeline_add_mark(void *context, const struct thread *thread, const struct record *record)
{
    struct period instant = {record->time_ns, record->time_ns};

    if (record->mark.kind == MARK_INSTANT)
        add_range(context, thread, instant, record->mark.name, NULL);
    else if (record->mark.kind == MARK_BACKWARD)
        add_range(context, thread, instant, "backward begins", NULL);
}

void timeline_add_stack(void *context, const struct thread *thread, const struct record *record)
{
    struct timeline *timeline = context;
    const struct stack_record *stack = &record->stack;
    uint64_t *latest_ns = &timeline->threads[thread->index].stack_end_ns;
    /* A wait may have begun before the recording did. */
    uint64_t earliest_ns = max_u64(*latest_ns, timeline->plane_set.origin_ns);
    struct period period = {max_u64(earliest_ns, sub_sat(record->time_ns, stack->duration_ns)),
                            record->time_ns};

    if ((!stack->python && !stack->native) || !timeline_shows(timeline, period))
        return;
    const struct stack *python = stack_parse(&timeline->stacks, stack->python);
    const struct stack *native = stack_parse(&timeline->stacks, stack->native);

    if (!python && !native)
        return;
    struct row *row = timeline_thread_row(timeline, thread, ROW_STACKS);
    AUTO_FREE char *label = describe_frame(stack_site(python ?: native));

    *latest_ns = record->time_ns;
    row_add_event(row, period, "stack", label);
    timeline_add_stacks(row, python, native);
    row_add_text(row, STAT_KERNEL_STACK, stack->kernel);
    row_add_text(row, STAT_RESOURCE, stack->resource);
    AUTO_FREE char *held =
        stack->holder ? format_string("held by %s %u", stack->holder, stack->holder_tid) : NULL;

    if (stack->flags & STACK_COLLECTING)
        row_add_text(row, STAT_NOTE, "a CPU sample, in the garbage collector");
    else if (stack->trigger == TRIGGER_CPU)
        row_add_text(row, STAT_NOTE, "a CPU sample, taken at the end of this event");
    else
        row_add_text(row, STAT_NOTE, held);
}
