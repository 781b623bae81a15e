// SPDX-License-Identifier: BSD-2-Clause
/* Finds the phases of a run, and each phase's top functions. */
#include "analyze/summary/phases.h"

#include "analyze/core/site_totals.h"

const char *const phase_names[RUN_PHASE_KINDS] = {
    [RUN_STARTUP] = "startup",
    [RUN_LOOP] = "loop",
    [RUN_BETWEEN] = "between",
    [RUN_SHUTDOWN] = "shutdown",
};

/* These activities are listed as one entry each, since they spread over thousands of functions. */
static const struct {
    enum activity activity;
    const char *name;
} summed_activities[] = {{ACTIVITY_IMPORT, "imports"}, {ACTIVITY_COMPILE, "compiling"}};

static const struct frame *choose_function(const struct stack *stack)
{
    for (size_t i = 0; i < ARRAY_LENGTH(summed_activities); i++)
        if (stack_activity(stack) == summed_activities[i].activity)
            return NULL;
    return stack_caller(stack);
}

static void insert_top_function(struct top_functions *top, struct top_function added)
{
    size_t index = top->count;

    while (index && top->items[index - 1].time_ns < added.time_ns)
        index--;
    if (index == TOP_FUNCTIONS || !added.time_ns)
        return;
    top->count = min_u64(top->count + 1, TOP_FUNCTIONS);
    memmove(top->items + index + 1, top->items + index, (top->count - 1 - index) * sizeof(added));
    top->items[index] = added;
}

struct top_functions top_functions_of(const struct time_totals *stacks)
{
    AUTO_SITES site_list sites = find_sites(stacks, choose_function, BY_FUNCTION);
    struct top_functions top = {0};

    for (size_t i = 0; i < sites.count && i < TOP_FUNCTIONS; i++) {
        const struct site *site = &sites.items[i];
        const struct frame *inner = dominant_frame(stacks, site);

        /* Name only the model's module, and not the framework code that calls its forward. */
        if (stack_site(site->stack) > site->frame && inner && inner->activity == ACTIVITY_FORWARD)
            inner = NULL;
        insert_top_function(
            &top,
            (struct top_function){.frame = site->frame, .inner = inner, .time_ns = site->time_ns});
    }
    for (size_t i = 0; i < ARRAY_LENGTH(summed_activities); i++) {
        struct top_function whole = {.activity = summed_activities[i].name};

        vector_for_each (item, &stacks->items)
            if (stack_activity(item->subject) == summed_activities[i].activity)
                whole.time_ns += item->time_ns;
        insert_top_function(&top, whole);
    }
    return top;
}

char *describe_top_function(const struct top_function *function)
{
    if (function->activity)
        return copy_string(function->activity);
    AUTO_FREE char *location = describe_frame_briefly(function->frame);
    AUTO_FREE char *inner = function->inner ? describe_frame_briefly(function->inner) : NULL;

    return inner ? format_string("%s in %s", location, inner) : take(location);
}

/*
 * For the time before the thread was created, uses the stacks of its creator, which is usually a
 * launcher.
 */
static struct top_functions top_of_period(const struct run_profile *profile,
                                          const struct thread *thread, struct period period)
{
    CLEANUP(time_totals_deinit) struct time_totals stacks = {0};

    if (thread->has_exited && thread != thread->leader && period.start_ns >= thread->known_until_ns)
        thread = thread->leader;
    for (; thread && period_length(period); thread = thread->creator) {
        run_profile_sum_period(profile, thread, period, &stacks);
        period.end_ns = min_u64(period.end_ns, thread->born_ns);
    }
    time_totals_finish(&stacks);
    return top_functions_of(&stacks);
}

static void add_phase(phase_list *phases, enum phase_kind kind, struct period period)
{
    if (period_length(period))
        vector_push(phases, (struct run_phase){.kind = kind, .period = period});
}

phase_list find_phases(const struct model *model, const struct run_profile *profile,
                       const loop_list *loops)
{
    const struct recording *recording = &model->recording;
    bool saw_start =
        recording->settings.scope == SCOPE_COMMAND && !recording->settings.imported_from;
    bool saw_end = recording->job_ended && !recording->settings.imported_from;
    enum phase_kind kind_before_loop = saw_start ? RUN_STARTUP : RUN_BETWEEN;
    CLEANUP(period_set_deinit) struct period_set looping = {0};
    struct period rest = recording->period;
    phase_list phases = {0};

    if (!loops->count) {
        add_phase(&phases, kind_before_loop, rest);
        vector_for_each (phase, &phases)
            phase->top = top_functions_of(&profile->busy);
        return phases;
    }
    const struct thread *thread = loops->items[0].loop->thread;

    vector_for_each (loop, loops)
        if (loop->loop->thread->pid == thread->pid)
            period_set_add(&looping, period_clip(loop->found_period, rest));
    vector_for_each (period, &looping.periods) {
        add_phase(&phases, kind_before_loop,
                  (struct period){.start_ns = rest.start_ns, .end_ns = period->start_ns});
        add_phase(&phases, RUN_LOOP, *period);
        rest.start_ns = period->end_ns;
        kind_before_loop = RUN_BETWEEN;
    }
    add_phase(&phases, saw_end ? RUN_SHUTDOWN : RUN_BETWEEN, rest);
    vector_for_each (phase, &phases)
        phase->top = top_of_period(profile, thread, phase->period);
    return phases;
}
