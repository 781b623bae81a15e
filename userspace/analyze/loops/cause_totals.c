// SPDX-License-Identifier: BSD-2-Clause
/* Sums the lost time of one category's segments, by thread, stack, resource and so on. */
#include "analyze/loops/cause_totals.h"

/*
 * Chooses the Python stack that shows the line to change. If the step thread requested the work,
 * its stack is chosen, even if another thread did the work.
 */
static const struct stack *stack_to_report(const struct segment *segment)
{
    bool is_requested =
        segment->category == CATEGORY_COMPILE || segment->category == CATEGORY_EVALUATION ||
        segment->category == CATEGORY_CALL_OVERHEAD || segment->category == CATEGORY_LOGGING;

    if (is_requested)
        return segment->step_python ?: segment->python;
    if (segment->category == CATEGORY_COMPUTE)
        return segment->python ?: segment->step_python;
    return segment->python;
}

void cause_totals_add(struct cause_totals *totals, const struct segment *segment,
                      bool is_between_steps)
{
    const void *subjects[TOTALS_VIEWS] = {
        [BY_THREAD] = segment->thread,
        [BY_PYTHON_STACK] = stack_to_report(segment),
        [BY_NATIVE_STACK] = segment->native,
        [BY_RESOURCE] = segment->resource,
        [BY_HOLDER] = segment->holder,
        [BY_HOLDER_STACK] = segment->holder_python,
        [BY_WAITING_STACK] = segment->awaited_in,
        [BY_POOL] = segment->pool,
    };

    if (!segment->lost_ns)
        return;
    totals->lost_ns += segment->lost_ns;
    totals->between_steps_ns += is_between_steps ? segment->lost_ns : 0;
    totals->input_ns += segment->is_input ? segment->lost_ns : 0;
    totals->guessed_ns += segment->is_guess ? segment->lost_ns : 0;
    totals->displaced_ns += segment->is_displacing ? segment->lost_ns : 0;
    totals->stream_ns += segment->is_from_stream ? segment->lost_ns : 0;
    totals->gpu_labels_ns[segment->gpu] += segment->lost_ns;
    for (size_t view = 0; view < TOTALS_VIEWS; view++)
        time_totals_add(&totals->views[view], subjects[view],
                        view == BY_RESOURCE ? segment->number : 0, segment->lost_ns);
}

void cause_totals_merge(struct cause_totals *totals, const struct cause_totals *from)
{
    totals->lost_ns += from->lost_ns;
    totals->between_steps_ns += from->between_steps_ns;
    totals->input_ns += from->input_ns;
    totals->guessed_ns += from->guessed_ns;
    totals->displaced_ns += from->displaced_ns;
    totals->stream_ns += from->stream_ns;
    for (size_t label = 0; label < GPU_LABELS; label++)
        totals->gpu_labels_ns[label] += from->gpu_labels_ns[label];
    for (size_t view = 0; view < TOTALS_VIEWS; view++)
        time_totals_merge(&totals->views[view], &from->views[view]);
}

void cause_totals_finish(struct cause_totals *totals)
{
    for (size_t view = 0; view < TOTALS_VIEWS; view++)
        time_totals_finish(&totals->views[view]);
}

void cause_totals_deinit(struct cause_totals *totals)
{
    for (size_t view = 0; view < TOTALS_VIEWS; view++)
        time_totals_deinit(&totals->views[view]);
    *totals = (struct cause_totals){0};
}

const char *cause_spinning_pool(const struct cause_totals *totals)
{
    const struct time_totals *pools = &totals->views[BY_POOL];

    return pools->total_ns > totals->lost_ns / 2 ? time_totals_top(pools).subject : NULL;
}

bool cause_is_mostly_on(const struct cause_totals *totals, const struct thread *thread)
{
    struct time_total top = time_totals_top(&totals->views[BY_THREAD]);

    return top.subject == thread && top.time_ns > totals->lost_ns / 2;
}
