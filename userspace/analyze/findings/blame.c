// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/findings/blame.h"

void blame_add(struct blame *blame, const struct segment *segment, bool is_between_steps)
{
    const void *subjects[BLAME_VIEWS] = {
        [BY_THREAD] = segment->thread,
        [BY_PYTHON_STACK] = segment->python,
        [BY_NATIVE_STACK] = segment->native,
        [BY_RESOURCE] = segment->resource,
        [BY_HOLDER] = segment->holder,
        [BY_HOLDER_STACK] = segment->holder_python,
        [BY_WAITING_STACK] = segment->awaited_in,
    };

    if (!segment->lost_ns)
        return;
    blame->lost_ns += segment->lost_ns;
    blame->between_steps_ns += is_between_steps ? segment->lost_ns : 0;
    blame->input_ns += segment->is_input ? segment->lost_ns : 0;
    for (size_t view = 0; view < BLAME_VIEWS; view++)
        tally_add(&blame->views[view], subjects[view], view == BY_RESOURCE ? segment->number : 0,
                  segment->lost_ns);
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

bool blame_is_mostly_on(const struct blame *blame, const struct thread *thread)
{
    struct tally_item top = tally_top(&blame->views[BY_THREAD]);

    return top.subject == thread && top.time_ns > blame->lost_ns / 2;
}
