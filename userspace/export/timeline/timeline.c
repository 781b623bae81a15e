// SPDX-License-Identifier: BSD-2-Clause
/* Finds, names and orders a timeline's rows. */
#include "export/timeline/timeline.h"

#include "base/text.h"

#define FIRST_NUMBERED_ROW_ORDER 1000 /* lower orders are for the rows of steps */

bool timeline_shows(struct timeline *timeline, struct period period)
{
    const struct period_set *detailed = &timeline->detailed;
    size_t index = period_set_seek(detailed, period.start_ns);

    if (index == detailed->periods.count || detailed->periods.items[index].start_ns > period.end_ns)
        return false;
    timeline->has_hit_limit |= timeline->plane_set.event_count >= timeline->event_limit;
    return !timeline->has_hit_limit;
}

/* Returns the thread as the summary's model has it, and so with its final name. */
static const struct thread *summary_thread(const struct timeline *timeline,
                                           const struct thread *thread)
{
    return timeline->summary->model->threads.all.items[thread->index];
}

const char *timeline_thread_label(struct timeline *timeline, const struct thread *thread)
{
    char **label = &timeline->threads[thread->index].label;

    if (!*label)
        *label =
            format_string("%s %u", summary_thread(timeline, thread)->name ?: "thread", thread->tid);
    return *label;
}

/*
 * Orders the training thread first, then the rest of its process, then all others. Ties go by pid,
 * then by order of appearance. The low 4 bits are left for the kind of row.
 */
static uint64_t thread_order(const struct timeline *timeline, const struct thread *thread)
{
    const struct thread *training_thread =
        timeline->main_loop ? timeline->main_loop->loop->thread : NULL;
    uint64_t priority = 3;

    if (thread == training_thread)
        priority = 1;
    else if (training_thread && thread->pid == training_thread->pid)
        priority = 2;
    return priority << 60 | (uint64_t)(thread->pid & 0x3fffff) << 36 | (uint64_t)thread->index << 4;
}

struct row *timeline_thread_row(struct timeline *timeline, const struct thread *thread,
                                enum thread_row kind)
{
    static const char *const suffixes[THREAD_ROWS] = {
        [ROW_SPANS] = " ranges",  [ROW_OPERATORS] = " operators", [ROW_STATES] = "",
        [ROW_STACKS] = " stacks", [ROW_SYSCALLS] = " syscalls",   [ROW_CUDA_CALLS] = " CUDA calls",
    };
    struct row **row = &timeline->threads[thread->index].rows[kind];

    if (*row)
        return *row;
    thread = summary_thread(timeline, thread);
    const char *label = timeline_thread_label(timeline, thread);
    char *name = kind == ROW_STATES && thread->pid != thread->tid
                     ? format_string("%s (pid %u)", label, thread->pid)
                     : format_string("%s%s", label, suffixes[kind]);
    uint64_t id = pair_key(kind == ROW_STATES ? 0 : kind + 1, thread->tid);

    *row = plane_add_row(timeline->host, (int64_t)id, thread_order(timeline, thread) | kind, name);
    return *row;
}

struct row *timeline_numbered_row(struct timeline *timeline, struct plane *plane, const char *kind,
                                  uint32_t id)
{
    struct keyed_row *keyed =
        hash_ensure(timeline->keyed_rows, ((struct row_key){.plane = plane, .id = id}));

    if (!keyed->row)
        keyed->row = plane_add_row(plane, id, (uint64_t)FIRST_NUMBERED_ROW_ORDER + id,
                                   format_string("%s %u", kind, id));
    return keyed->row;
}

void timeline_add_step_id(struct row *row, const struct loop_summary *loop, size_t step_index)
{
    /* XProf merges steps that have the same id, and accepts only ids from 0 to 2^31. */
    bool can_use_numbers = loop->has_rising_numbers && loop->steps.items[0].number >= 0 &&
                           vector_last(&loop->steps)->number <= INT32_MAX;

    row_add_number(row, STAT_GROUP,
                   can_use_numbers ? (uint64_t)loop->steps.items[step_index].number
                                   : step_index + 1);
}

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
