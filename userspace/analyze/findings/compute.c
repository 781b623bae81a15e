// SPDX-License-Identifier: BSD-2-Clause
/* Lists a loop's compute by activity and by source line. */
#include "analyze/findings/compute.h"

#include "base/text.h"

#define SHOWN_LINES 3

static const struct frame *choose_line(const struct stack *stack)
{
    return ACTIVITY_BIT(stack_activity(stack)) & TRAINING_ACTIVITIES ? NULL : stack_site(stack);
}

site_list compute_sites(const struct loop_summary *loop)
{
    return find_sites(&loop->by_category[CATEGORY_COMPUTE].views[BY_PYTHON_STACK], choose_line,
                      BY_LINE);
}

static void add_activities(const struct loop_summary *loop, struct evidence *evidence)
{
    bool is_visited[ACTIVITIES] = {false};
    uint64_t total_ns = loop->totals.categories_ns[CATEGORY_COMPUTE];
    AUTO_FREE char *list = NULL;

    if (loop->compute_ns[ACTIVITY_OTHER] >= total_ns - total_ns / 100)
        return;
    for (size_t i = 0; i < ACTIVITIES; i++) {
        size_t largest = ACTIVITIES;

        for (size_t activity = 0; activity < ACTIVITIES; activity++)
            if (!is_visited[activity] &&
                (largest == ACTIVITIES || loop->compute_ns[activity] > loop->compute_ns[largest]))
                largest = activity;
        is_visited[largest] = true;
        AUTO_FREE char *item =
            format_string("%s %s", activity_names[largest],
                          format_duration(loop->compute_ns[largest] / loop->totals.steps).text);

        if (loop->compute_ns[largest] > total_ns / 100 ||
            (loop->compute_ns[largest] && (ACTIVITY_BIT(largest) & MODEL_ACTIVITIES)))
            text_append(&list, ", ", item);
    }
    if (list)
        evidence_add(evidence, "%s", list);
}

void describe_compute(const struct loop_summary *loop, struct evidence *evidence)
{
    const struct time_totals *stacks = &loop->by_category[CATEGORY_COMPUTE].views[BY_PYTHON_STACK];
    AUTO_SITES site_list sites = compute_sites(loop);
    uint64_t min_ns = loop->totals.categories_ns[CATEGORY_COMPUTE] / MINOR_DIVISOR;

    add_activities(loop, evidence);
    if (loop->has_rollouts) {
        AUTO_FREE char *location = describe_extra_code(&loop->slow_code);

        evidence_add(evidence, "rollouts take %s: %s",
                     format_share(loop->slow_code_ns, loop->totals.whole_ns).text, location);
    }
    if (loop->compute_faults_ns > loop->totals.whole_ns / MINOR_DIVISOR)
        evidence_add(evidence, "  %s of compute is in page faults",
                     format_duration(loop->compute_faults_ns / loop->totals.steps).text);
    for (size_t i = 0; i < sites.count && i < SHOWN_LINES; i++) {
        const struct site *site = &sites.items[i];
        const struct frame *caller = stack_caller(site->stack);
        AUTO_FREE char *location = describe_frame_briefly(site->frame);

        if (site->time_ns < (i ? min_ns : min_ns / 5))
            return;
        evidence_add(evidence, "%s %s, %s", i ? "then" : "most in", location,
                     format_duration(site->time_ns / loop->totals.steps).text);
        if (i)
            continue;
        const struct frame *inner = caller < site->frame ? NULL : dominant_frame(stacks, site);

        if (caller < site->frame)
            evidence_add_frame(evidence, "  from ", caller);
        else if (inner && !inner->activity)
            evidence_add_frame(evidence, "  in ", inner);
    }
}
