// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/loops/cause_totals.h"

/* The line to change is the step thread's where it asked for the work, whoever then did it. */
static const struct stack *telling_stack(const struct segment *segment)
{
    bool is_asked_for =
        segment->category == CATEGORY_COMPILE || segment->category == CATEGORY_EVALUATION ||
        segment->category == CATEGORY_CALL_OVERHEAD || segment->category == CATEGORY_LOGGING;

    if (is_asked_for)
        return segment->step_python ?: segment->python;
    return segment->category == CATEGORY_COMPUTE ? segment->python ?: segment->step_python
                                                 : segment->python;
}

void blame_add(struct blame *blame, const struct segment *segment, bool is_between_steps)
{
    const void *subjects[BLAME_VIEWS] = {
        [BY_THREAD] = segment->thread,
        [BY_PYTHON_STACK] = telling_stack(segment),
        [BY_NATIVE_STACK] = segment->native,
        [BY_RESOURCE] = segment->resource,
        [BY_HOLDER] = segment->holder,
        [BY_HOLDER_STACK] = segment->holder_python,
        [BY_WAITING_STACK] = segment->awaited_in,
        [BY_POOL] = segment->pool,
    };

    if (!segment->lost_ns)
        return;
    blame->lost_ns += segment->lost_ns;
    blame->between_steps_ns += is_between_steps ? segment->lost_ns : 0;
    blame->input_ns += segment->is_input ? segment->lost_ns : 0;
    blame->guessed_ns += segment->is_guess ? segment->lost_ns : 0;
    blame->displaced_ns += segment->is_displacing ? segment->lost_ns : 0;
    blame->stream_ns += segment->is_from_stream ? segment->lost_ns : 0;
    blame->gpu_labels_ns[segment->gpu] += segment->lost_ns;
    for (size_t view = 0; view < BLAME_VIEWS; view++)
        tally_add(&blame->views[view], subjects[view], view == BY_RESOURCE ? segment->number : 0,
                  segment->lost_ns);
}

void blame_merge(struct blame *blame, const struct blame *from)
{
    blame->lost_ns += from->lost_ns;
    blame->between_steps_ns += from->between_steps_ns;
    blame->input_ns += from->input_ns;
    blame->guessed_ns += from->guessed_ns;
    blame->displaced_ns += from->displaced_ns;
    blame->stream_ns += from->stream_ns;
    for (size_t label = 0; label < GPU_LABELS; label++)
        blame->gpu_labels_ns[label] += from->gpu_labels_ns[label];
    for (size_t view = 0; view < BLAME_VIEWS; view++)
        tally_merge(&blame->views[view], &from->views[view]);
}

void blame_finish(struct blame *blame)
{
    for (size_t view = 0; view < BLAME_VIEWS; view++)
        tally_finish(&blame->views[view]);
}

void blame_deinit(struct blame *blame)
{
    for (size_t view = 0; view < BLAME_VIEWS; view++)
        tally_deinit(&blame->views[view]);
    *blame = (struct blame){0};
}

const char *blame_spinning_pool(const struct blame *blame)
{
    const struct tally *pools = &blame->views[BY_POOL];

    return pools->total_ns > blame->lost_ns / 2 ? tally_top(pools).subject : NULL;
}

bool blame_is_mostly_on(const struct blame *blame, const struct thread *thread)
{
    struct tally_item top = tally_top(&blame->views[BY_THREAD]);

    return top.subject == thread && top.time_ns > blame->lost_ns / 2;
}
