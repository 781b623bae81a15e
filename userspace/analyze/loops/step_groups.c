// SPDX-License-Identifier: BSD-2-Clause
/* Adds each step's compute to one group by length and to one group by position. */
#include "analyze/loops/step_groups.h"

#include <math.h>

#define MAX_POSITIONS 16

size_t length_class(uint64_t compute_ns)
{
    uint64_t compute_us = compute_ns / MICROSECOND;

    return (size_t)(2 * log2((double)compute_us + 1));
}

/*
 * Returns the next step's group. When all MAX_POSITIONS groups are full, neighbours are merged in
 * pairs.
 */
static struct step_group *group_by_position(struct step_groups *groups)
{
    struct step_group *all = groups->by_position.items;

    if (!groups->steps_per_position)
        groups->steps_per_position = 1;
    if (groups->by_position.count &&
        vector_last(&groups->by_position)->steps < groups->steps_per_position)
        return vector_last(&groups->by_position);
    if (groups->by_position.count == MAX_POSITIONS) {
        for (size_t i = 0; i < MAX_POSITIONS; i += 2) {
            step_group_merge(&all[i], &all[i + 1]);
            step_group_deinit(&all[i + 1]);
            all[i / 2] = all[i];
        }
        groups->by_position.count /= 2;
        groups->steps_per_position *= 2;
    }
    vector_push(&groups->by_position, (struct step_group){0});
    return vector_last(&groups->by_position);
}

void step_groups_add(struct step_groups *groups, const struct thread *step_thread,
                     const struct step *step, const struct step_detail *detail)
{
    size_t class = length_class(step_category_ns(step, CATEGORY_COMPUTE));
    /*
     * JAX dispatches asynchronously, so a step that reads a result waits for earlier steps' work.
     * The wait counts as this step's own work only if the step also makes more jitted calls than
     * usual (over twice the mean, plus one).
     */
    bool makes_unusually_many_calls =
        detail->jitted_calls * groups->steps > 2 * groups->jitted_calls + groups->steps;
    uint64_t seen_ns = 0;

    while (groups->by_length.count <= class)
        vector_push(&groups->by_length, (struct step_group){0});
    struct step_group *targets[] = {&groups->by_length.items[class], group_by_position(groups)};

    groups->steps++;
    groups->jitted_calls += detail->jitted_calls;
    for (size_t i = 0; i < ARRAY_LENGTH(targets); i++)
        targets[i]->steps++;
    vector_for_each (segment, &detail->segments) {
        bool is_awaited = segment->thread != step_thread && !segment->python;
        const struct stack *stack = is_awaited ? segment->step_python : segment->python;
        bool is_wait = is_awaited && !makes_unusually_many_calls;

        if (segment->category != CATEGORY_COMPUTE || !stack)
            continue;
        /* A sample that several steps share is counted only in the step in which it was taken. */
        bool is_new_sample = segment->seen_ns != seen_ns &&
                             segment->seen_ns <= step->period.end_ns &&
                             segment->seen_ns + step_whole_ns(step) > step->period.end_ns;

        seen_ns = segment->seen_ns;
        for (size_t i = 0; i < ARRAY_LENGTH(targets); i++) {
            struct time_totals *totals = is_wait ? &targets[i]->waits : &targets[i]->stacks;
            uint64_t *samples = is_wait ? &targets[i]->wait_samples : &targets[i]->samples;

            time_totals_add(totals, stack, 0, segment->lost_ns);
            if (is_new_sample)
                (*samples)++;
        }
    }
}

void step_groups_deinit(struct step_groups *groups)
{
    vector_for_each (group, &groups->by_length)
        step_group_deinit(group);
    vector_for_each (group, &groups->by_position)
        step_group_deinit(group);
    vector_deinit(&groups->by_length);
    vector_deinit(&groups->by_position);
    *groups = (struct step_groups){0};
}
