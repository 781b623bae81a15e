// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/hangs/progress.h"

#include <errno.h>

#include "analyze/steps/loop_state.h"
#include "base/text.h"

/* What a thread may run and still count as quiet. */
#define QUIET_SLACK_NS (5 * MILLISECOND)
#define QUIET_FRACTION 100

/* The kernel's own codes for a call that a signal cut short, which only tracers see. */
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
    static const struct thread_progress nothing;

    return thread->index < table->by_index.count && table->by_index.items[thread->index]
               ? table->by_index.items[thread->index]
               : &nothing;
}

static inline struct thread_progress *to_change(struct progress_table *table,
                                                const struct thread *thread)
{
    while (table->by_index.count <= thread->index)
        vector_push(&table->by_index, NULL);
    struct thread_progress **progress = &table->by_index.items[thread->index];

    return *progress = *progress ?: allocate(1, sizeof(**progress));
}

void progress_add_interval(struct progress_table *table, const struct thread *thread,
                           const struct interval *interval)
{
    struct thread_progress *progress = to_change(table, thread);
    struct period period = interval->period, *quiet = &progress->quiet;
    bool is_blocked = interval->state == STATE_BLOCKED;
    bool is_same_wait =
        is_blocked && (interval->continues || period.end_ns <= progress->wait.seen_ns);

    if (!is_same_wait && period.end_ns > progress->wait.seen_ns && progress->wait.end_ns == NEVER)
        progress->wait.end_ns = period.start_ns;

    /* What was not seen may have been running. */
    progress->ran_ns += excess(period.start_ns, quiet->end_ns) +
                        (interval->state == STATE_RUNNING ? period_length(period) : 0);
    if (!quiet->end_ns ||
        progress->ran_ns > QUIET_SLACK_NS + period_length(*quiet) / QUIET_FRACTION) {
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
    struct thread_progress *progress = to_change(table, thread);

    /* Cleaning up after the signal may wait too, but not for as long. */
    if (progress->wait.seen_ns >= progress->quiet.start_ns &&
        period_length(progress->quiet) > period_length(progress->interrupted) &&
        progress->quiet.start_ns != progress->interrupted.start_ns) {
        progress->interrupted = progress->quiet;
        progress->interrupted_wait = progress->wait;
    }
}

static void add_sample(struct spin *spin, uint64_t time_ns, const struct stack *python,
                       const struct stack *native)
{
    const char *file = native ? innermost(native)->file : NULL;

    if (!python || python != spin->python)
        *spin = (struct spin){{time_ns}, python};
    spin->period.end_ns = time_ns;
    spin->native = native;
    spin->is_in_cuda |= file && starts_with(file, "libcuda.so");
}

void progress_add_stack(struct progress_table *table, struct history *history,
                        const struct thread *thread, const struct record *record)
{
    const struct stack_record *stack = &record->stack;

    if (stack->trigger != TRIGGER_CPU && stack->trigger != TRIGGER_ASLEEP)
        return;
    struct thread_progress *progress = to_change(table, thread);
    const struct stack *python = stack_parse(&history->stacks, stack->python);
    const struct stack *native = stack_parse(&history->stacks, stack->native);

    if (stack->trigger == TRIGGER_CPU) {
        add_sample(&progress->spin, record->time_ns, python, native);
        return;
    }
    progress->wait = (struct long_wait){
        .seen_ns = record->time_ns,
        .waited_ns = stack->duration_ns,
        .end_ns = NEVER,
        .kind = wait_kind_of(stack->syscall, stack->resource, stack->flags & STACK_ON_STREAM,
                             stack->flags & STACK_IOWAIT),
        .flags = stack->flags,
        .syscall = history_keep(history, stack->syscall),
        .resource = history_keep(history, stack->resource),
        .kernel = history_keep(history, stack->kernel),
        .python = python,
        .native = native,
        .holder_tid = stack->holder_tid,
        .holder = history_keep(history, stack->holder),
    };
}

const struct long_wait *open_wait_of(const struct progress_table *table,
                                     const struct thread *thread)
{
    const struct long_wait *wait = &progress_of(table, thread)->wait;

    return wait->end_ns == NEVER && !thread->has_exited ? wait : NULL;
}
