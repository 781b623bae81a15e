// SPDX-License-Identifier: BSD-2-Clause
/* Finds the Python lines whose native samples are mostly outside the framework. */
#include "analyze/loops/outside_model.h"

#include "analyze/core/site_totals.h"
#include "base/text.h"

/*
 * A truncated stack whose innermost frame is in libc counts as in the framework: the framework may
 * have called memcpy or malloc.
 */
static bool is_in_framework(const struct stack *native)
{
    return stack_has_role(native, FRAME_FRAMEWORK) ||
           (native->is_cut && starts_with(innermost(native)->file ?: "", "libc."));
}

void unnamed_compute_add(struct unnamed_compute *unnamed, const struct thread *step_thread,
                         const struct segment *segment)
{
    unnamed->has_backward_pass |=
        segment->activity == ACTIVITY_BACKWARD && stack_has_role(segment->native, FRAME_FRAMEWORK);
    if (segment->category != CATEGORY_COMPUTE || segment->activity != ACTIVITY_OTHER ||
        segment->gpu != GPU_LABEL_NONE || segment->thread != step_thread || !segment->python ||
        !segment->native)
        return;
    time_totals_add(&unnamed->all, segment->python, 0, segment->lost_ns);
    if (!is_in_framework(segment->native))
        time_totals_add(&unnamed->outside_framework, segment->python, 0, segment->lost_ns);
}

void unnamed_compute_deinit(struct unnamed_compute *unnamed)
{
    time_totals_deinit(&unnamed->all);
    time_totals_deinit(&unnamed->outside_framework);
}

/*
 * Collects the lines that lead to the model, such as a call of a trainer's `fit`. Other time under
 * those lines is the library's overhead, so it is not reported. Returns false if the model takes
 * very little time, because the other code is then the job's real work.
 */
static bool find_lines_to_model(const struct time_totals *compute, struct id_set *lines)
{
    uint64_t model_ns = 0;

    vector_for_each (item, &compute->items) {
        const struct stack *stack = item->subject;

        if (!(stack->activities & MODEL_ACTIVITIES))
            continue;
        model_ns += item->time_ns;
        for (size_t i = 0; i < stack->depth; i++)
            id_set_add(lines, frame_line_id(&stack->frames[i]));
    }
    return model_ns >= compute->total_ns / MINOR_DIVISOR;
}

static bool is_in_site(const struct frame *frame, const struct site *site,
                       enum site_grouping grouping)
{
    return is_same_function(frame, site->frame) &&
           (frame->line == site->frame->line ||
            (grouping == BY_FUNCTION && strcmp(frame->function, "<module>") != 0));
}

static void add_lines(const struct unnamed_compute *unnamed, enum site_grouping grouping,
                      uint64_t compute_ns, const struct id_set *excluded, struct id_set *lines)
{
    AUTO_SITES site_list sites = find_sites(&unnamed->all, stack_site, grouping);

    vector_for_each (site, &sites) {
        uint64_t outside_ns = 0;

        if (!has_percent(site->time_ns, compute_ns, LISTED_PERCENT))
            return; /* too few samples to tell */
        vector_for_each (item, &unnamed->outside_framework.items)
            if (is_in_site(stack_site(item->subject), site, grouping))
                outside_ns += item->time_ns;
        if (outside_ns <= site->time_ns / 2)
            continue;
        vector_for_each (item, &unnamed->all.items) {
            const struct frame *frame = stack_site(item->subject);

            if (is_in_site(frame, site, grouping) && !id_set_has(excluded, frame_line_id(frame)))
                id_set_add(lines, frame_line_id(frame));
        }
    }
}

void find_lines_outside_model(struct unnamed_compute *unnamed, const struct time_totals *compute,
                              struct id_set *lines)
{
    CLEANUP(id_set_deinit) struct id_set to_model = {0};

    if (!unnamed->has_backward_pass || !find_lines_to_model(compute, &to_model))
        return;
    time_totals_finish(&unnamed->all);
    time_totals_finish(&unnamed->outside_framework);
    add_lines(unnamed, BY_FUNCTION, compute->total_ns, &to_model, lines);
    add_lines(unnamed, BY_LINE, compute->total_ns, &to_model, lines);
}
