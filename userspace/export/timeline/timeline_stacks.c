// SPDX-License-Identifier: BSD-2-Clause
/* The row of each thread's stacks. An event is named for the job's innermost function in it. */
#include "export/timeline/timeline.h"

#include "base/text.h"

static void add_stack_text(struct row *row, enum stat_key key, const struct stack *stack)
{
    AUTO_FREE char *text = NULL;

    for (size_t i = stack ? stack->depth : 0; i--;) {
        AUTO_FREE char *frame = describe_frame(&stack->frames[i]);

        text_append(&text, "\n", frame);
    }
    if (stack && stack->is_cut)
        text_append(&text, "\n", STACK_CUT);
    row_add_text(row, key, text);
}

void timeline_add_stacks(struct row *row, const struct stack *python, const struct stack *native)
{
    add_stack_text(row, STAT_PYTHON_STACK, python);
    add_stack_text(row, STAT_NATIVE_STACK, native);
}

void timeline_add_stack(void *context, const struct thread *thread, const struct record *record)
{
    struct timeline *timeline = context;
    const struct stack_record *stack = &record->stack;
    uint64_t *latest_ns = &timeline->threads[thread->index].stack_end_ns;
    uint64_t earliest_ns = max_u64(*latest_ns, timeline->scene.origin_ns); /* a wait may be older */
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
    row_add_text(row, STAT_NOTE,
                 stack->flags & STACK_COLLECTING ? "a CPU sample, in the garbage collector"
                 : stack->trigger == TRIGGER_CPU ? "a CPU sample, taken at the end of this event"
                                                 : held);
}
