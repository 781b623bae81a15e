// SPDX-License-Identifier: BSD-2-Clause
/* Tracks each thread's quiet periods, long waits and spinning, for hang detection. */
#include "analyze/window/thread_progress.h"

#include <errno.h>

#include "base/text.h"

/* A thread counts as quiet while its CPU time is at most this much plus 1% of the period. */
#define QUIET_SLACK_NS (5 * MILLISECOND)

/* Kernel-internal error codes for a call that a signal interrupted. Only tracers see them. */
#define ERESTARTSYS 512
#define ERESTART_RESTARTBLOCK 516

void progress_table_deinit(struct progress_table *table)
{
    vector_for_each (progress, &table->by_index)
        free(*progress);
    vector_deinit(&table->by_index);
}

const struct thread_progress *progress_of(const struct progress_table *table,
                                          const struct thread *thread)
{
    static const struct thread_progress empty;

    if (thread->index < table->by_index.count && table->by_index.items[thread->index])
        return table->by_index.items[thread->index];
    return &empty;
}

static inline struct thread_progress *ensure_progress(struct progress_table *table,
                                                      const struct thread *thread)
{
    while (table->by_index.count <= thread->index)
        vector_push(&table->by_index, NULL);
    struct thread_progress **progress = &table->by_index.items[thread->index];

    if (!*progress)
        *progress = allocate(1, sizeof(**progress));
    return *progress;
}

/* Polling takes some CPU time, so a thread counts as idle while it runs under 25% of the time. */
static void track_idle_time(struct thread_progress *progress, const struct interval *interval)
{
    struct idle_time *idle = &progress->idle;
    uint64_t length_ns = period_length(interval->period);
    bool is_blocked = interval->state == STATE_BLOCKED;

    if (is_blocked)
        progress->excess_cpu_ns = sub_sat(progress->excess_cpu_ns, length_ns / 3);
    else if (interval->state == STATE_RUNNING)
        progress->excess_cpu_ns += length_ns;
    if (progress->excess_cpu_ns > 2 * SAMPLE_PERIOD_NS || !idle->period.end_ns) {
        if (period_length(idle->period) >= SECOND)
            progress->earlier_idle = *idle;
        idle->period.start_ns = is_blocked ? interval->period.start_ns : interval->period.end_ns;
        progress->excess_cpu_ns = 0;
    }
    idle->period.end_ns = interval->period.end_ns;
}

void progress_add_interval(struct progress_table *table, const struct thread *thread,
                           const struct interval *interval)
{
    struct thread_progress *progress = ensure_progress(table, thread);
    struct period period = interval->period, *quiet = &progress->quiet;
    bool is_blocked = interval->state == STATE_BLOCKED;
    bool is_same_wait =
        is_blocked && (interval->continues || period.end_ns <= progress->wait.seen_ns);

    if (!is_same_wait && period.end_ns > progress->wait.seen_ns &&
        progress->wait.end_ns == UINT64_MAX)
        progress->wait.end_ns = period.start_ns;

    track_idle_time(progress, interval);
    /* Count unrecorded time as running, because the thread may have run then. */
    progress->ran_ns += sub_sat(period.start_ns, quiet->end_ns) +
                        (interval->state == STATE_RUNNING ? period_length(period) : 0);
    if (!quiet->end_ns || progress->ran_ns > QUIET_SLACK_NS + period_length(*quiet) / 100) {
        quiet->start_ns = interval->state == STATE_RUNNING ? period.end_ns : period.start_ns;
        progress->ran_ns = 0;
    }
    quiet->end_ns = period.end_ns;
}

void progress_add_syscall(struct progress_table *table, const struct thread *thread,
                          const struct record *record)
{
    int64_t result = record->syscall.result;

    if (result != -EINTR && (result > -ERESTARTSYS || result < -ERESTART_RESTARTBLOCK))
        return;
    struct thread_progress *progress = ensure_progress(table, thread);

    progress->idle.interrupted_ns = record->time_ns;
    /*
     * Keep the longest quiet period: cleaning up after the signal may wait too, but for less time.
     */
    if (progress->wait.seen_ns >= progress->quiet.start_ns &&
        period_length(progress->quiet) > period_length(progress->interrupted) &&
        progress->quiet.start_ns != progress->interrupted.start_ns) {
        progress->interrupted = progress->quiet;
        progress->interrupted_wait = progress->wait;
    }
}

/*
 * Returns false if the stack does not continue the spin: it is at another line, or the spin already
 * has SPIN_STACKS other stacks.
 */
static bool add_to_spin(struct spin *spin, const struct stack *python)
{
    if (!python || !spin->python ||
        frame_line_id(stack_site(python)) != frame_line_id(stack_site(spin->python)))
        return false;
    for (size_t i = 0; i < SPIN_STACKS; i++) {
        spin->seen[i] = spin->seen[i] ?: python;
        if (spin->seen[i] == python)
            return true;
    }
    return false;
}

static void add_sample(struct spin *spin, const struct stack_sample *sample)
{
    const char *file = sample->native ? innermost(sample->native)->file : NULL;

    if (!add_to_spin(spin, sample->python))
        *spin = (struct spin){.period = sample->period, .seen = {sample->python}};
    spin->period.end_ns = sample->period.end_ns;
    spin->python = sample->python;
    spin->native = sample->native;
    spin->is_in_cuda |= file && starts_with(file, "libcuda.so");
}

void progress_add_stack(struct progress_table *table, struct thread_window *window,
                        const struct thread *thread, const struct record *record,
                        const struct stack_sample *sample)
{
    const struct stack_record *stack = &record->stack;
    bool is_still_waiting = stack->trigger == TRIGGER_ASLEEP;

    if (stack->trigger == TRIGGER_CPU)
        add_sample(&ensure_progress(table, thread)->spin, sample);
    if (!is_still_waiting &&
        (stack->trigger != TRIGGER_SYSCALL || stack->duration_ns < BRIEF_NS / 2))
        return;
    struct thread_progress *progress = ensure_progress(table, thread);
    struct long_wait wait = {
        .seen_ns = record->time_ns,
        .waited_ns = stack->duration_ns,
        .end_ns = is_still_waiting ? UINT64_MAX : record->time_ns,
        .kind = wait_kind_of(stack->syscall, stack->resource, stack->flags & STACK_ON_STREAM,
                             stack->flags & STACK_IOWAIT),
        .flags = stack->flags,
        .syscall = sample->syscall,
        .resource = sample->resource,
        .kernel = is_still_waiting ? thread_window_intern(window, stack->kernel) : NULL,
        .python = sample->python,
        .native = sample->native,
        .holder_tid = stack->holder_tid,
        .holder = thread_window_intern(window, stack->holder),
    };

    if (is_still_waiting)
        progress->wait = wait;
    progress->idle.wait = wait;
}

const struct long_wait *open_wait_of(const struct progress_table *table,
                                     const struct thread *thread)
{
    const struct long_wait *wait = &progress_of(table, thread)->wait;

    return wait->end_ns == UINT64_MAX && !thread->has_exited ? wait : NULL;
}
