// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/blame.h"

void blame_add(struct blame *blame, const struct charge *charge, bool is_between_steps)
{
    const void *subjects[BLAME_VIEWS] = {
        [BY_THREAD] = charge->thread,
        [BY_PYTHON_STACK] = charge->python,
        [BY_NATIVE_STACK] = charge->native,
        [BY_RESOURCE] = charge->resource,
        [BY_HOLDER] = charge->holder,
        [BY_HOLDER_STACK] = charge->holder_python,
        [BY_WAITING_STACK] = charge->awaited_in,
    };

    if (!charge->lost_ns)
        return;
    blame->lost_ns += charge->lost_ns;
    blame->between_steps_ns += is_between_steps ? charge->lost_ns : 0;
    blame->input_ns += charge->is_input ? charge->lost_ns : 0;
    for (size_t view = 0; view < BLAME_VIEWS; view++)
        tally_add(&blame->views[view], subjects[view], view == BY_RESOURCE ? charge->number : 0,
                  charge->lost_ns);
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
