// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/attribute/accounting.h"

#include "analyze/attribute/critical_path.h"
#include "base/text.h"

/* A producer may be one of several, each of which delivers only once in so many steps. */
#define LOOK_BACK_STEPS 8

static void account_input(const struct period_set *waits, struct step *step,
                          struct step_detail *detail)
{
    for (size_t i = period_set_seek(waits, step->period.start_ns);
         i < waits->periods.count && waits->periods.items[i].start_ns < step->period.end_ns; i++)
        step->input_ns +=
            period_set_add(&detail->inputs, period_clip(waits->periods.items[i], step->period));
}

static void add_wait(struct step_detail *detail, const struct wait_reason *reason, bool is_input,
                     uint64_t blocked_ns)
{
    if (blocked_ns)
        vector_push(&detail->waits,
                    (struct step_wait){reason->syscall, reason->resource, is_input, blocked_ns});
}

static void account_states(const struct thread_history *past, struct step *step,
                           struct step_detail *detail)
{
    size_t first =
        vector_partition(&past->intervals, old, old->period.end_ns <= step->period.start_ns);

    for (size_t i = first; i < past->intervals.count; i++) {
        const struct past_interval *interval = &past->intervals.items[i];
        struct period inside = period_clip(interval->period, step->period);

        if (!period_length(inside))
            break;
        uint64_t input_ns = period_set_overlap(&detail->inputs, inside);
        uint64_t work_ns = period_length(inside) - input_ns;

        step->has_states = true;
        step->input_state_ns[interval->state] += input_ns;
        step->work_state_ns[interval->state] += work_ns;
        if (interval->state != STATE_BLOCKED)
            continue;
        add_wait(detail, reason_for(past, interval), true, input_ns);
        add_wait(detail, reason_for(past, interval), false, work_ns);
    }
}

static bool is_in_keras_evaluation(const struct stack *stack)
{
    for (size_t i = 0; stack && i < stack->depth; i++)
        if (!stack->frames[i].is_users &&
            is_listed(" evaluate predict ", stack->frames[i].function))
            return true;
    return false;
}

static void learn_from_stacks(const struct thread_history *past, struct loop_state *state,
                              struct period step)
{
    size_t marks = vector_partition(&past->marks, old, old->period.end_ns < step.end_ns);
    const struct stack_sample *mark = marks ? &past->marks.items[marks - 1] : NULL;
    enum step_method method = state->loop.method;

    if (!mark || mark->period.end_ns < step.start_ns || is_inferred(method))
        return;
    if (method == METHOD_TF_MAIN_THREAD || method == METHOD_TF_OTHER_THREAD)
        state->loop.is_evaluation = is_in_keras_evaluation(mark->python);
    else
        state->anchor = mark->python;
}

/* Ending the old workers and forking the new ones is part of starting them. */
static void widen_startup(const struct history *history, const struct thread *thread,
                          struct period step, struct segment *segments, size_t count)
{
    const struct thread_history *past = history_of(history, thread);
    uint64_t forked_ns = 0;

    for (size_t i = vector_partition(&past->children, child, (*child)->born_ns < step.start_ns);
         i < past->children.count && past->children.items[i]->born_ns < step.end_ns; i++)
        if (is_worker_process(history, past->children.items[i]))
            forked_ns = past->children.items[i]->born_ns;
    for (struct segment *segment = segments;
         segment < segments + count && segment->period.start_ns < forked_ns; segment++)
        if (segment->is_input &&
            (segment->part == PART_INPUT || segment->part == PART_INPUT_CPU ||
             segment->part == PART_HANDOFF || segment->part == PART_PAGE_FAULTS))
            segment->part = PART_WORKER_STARTUP;
}

/* Most of what comes between steps is other work. Saving and collecting are stalls even there. */
static void account_gap(const struct path_context *setting, struct period gap,
                        struct loop_state *state, struct step_detail *detail)
{
    size_t kept = 0;

    if (!period_length(gap))
        return;
    follow_critical_path(setting, gap, detail);
    widen_checkpoint(detail->segments.items, detail->segments.count, false, &state->ordinary);
    vector_for_each (segment, &detail->segments)
        if (segment->part == PART_CHECKPOINT || segment->part == PART_GC)
            detail->segments.items[kept++] = *segment;
    detail->segments.count = detail->gap_segments = kept;
}

/*
 * Time between steps is not cut into phases. With no timeline of the GPU, it is known to be busy
 * only while the thread waits for it.
 */
static void sum_parts(const struct gpu_history *gpu, const struct thread_history *past,
                      struct step *step, struct step_detail *detail)
{
    for (size_t i = 0; i < detail->segments.count; i++) {
        struct segment *segment = &detail->segments.items[i];
        bool is_before = i < detail->gap_segments;
        uint64_t hidden_ns = !step->has_gpu ? period_set_overlap(&past->gpu_waits, segment->period)
                             : is_before    ? period_set_overlap(&gpu->busy, segment->period)
                                            : 0;

        segment->lost_ns -= hidden_ns;
        if (is_before)
            continue;
        step->parts_ns[segment->part] += segment->lost_ns;
        step->parts_ns[PART_GPU_BUSY] += hidden_ns;
    }
}

static void find_segments(const struct step_sources *sources, struct loop_state *state,
                          const struct found_step *found, struct step *step,
                          struct step_detail *detail)
{
    CLEANUP(gpu_phases_deinit) struct gpu_phases phases = {0};
    struct period period = found->period;
    struct period gap = {max_u64(state->last_step.end_ns, found->free_from_ns), period.start_ns};
    bool is_first = !period_length(state->last_step);
    uint64_t typical_ns = is_first ? period_length(period) : recent_median(&state->lengths);
    struct path_context setting = {
        .history = sources->history,
        .thread = state->loop.thread,
        .inputs = step->has_input ? state->inputs : NULL,
        .anchor = state->anchor,
        .look_back_ns = LOOK_BACK_STEPS * min_u64(typical_ns, LOOK_BACK_NS),
        .new_workers_from_ns = is_first ? 0 : state->last_step.start_ns,
    };

    if (!is_first && !state->loop.is_evaluation)
        account_gap(&setting, gap, state, detail);
    if (step->has_gpu) {
        gpu_phases_find(sources->gpu, setting.thread, period, &phases);
        follow_gaps(&setting, &phases, detail);
    } else {
        follow_critical_path(&setting, period, detail);
    }
    struct segment *segments = detail->segments.items + detail->gap_segments;
    size_t count = detail->segments.count - detail->gap_segments;

    widen_startup(sources->history, state->loop.thread, period, segments, count);
    widen_checkpoint(segments, count, true, &state->ordinary);
    if (!step->has_states)
        host_activity_explain(sources->activity, detail);
    if (step->has_gpu)
        judge_gaps(&setting, &sources->history->stacks, &phases, &state->debts, step, detail);
}

struct step account_for_step(const struct step_sources *sources, struct loop_state *state,
                             const struct found_step *found, struct step_detail *detail)
{
    const struct thread_history *past = history_of(sources->history, state->loop.thread);
    struct step step = {.number = found->number, .period = found->period};

    detail->inputs.periods.count = detail->waits.count = 0;
    detail->segments.count = detail->gap_segments = 0;
    if (found->may_have_input) {
        account_input(state->inputs, &step, detail);
        state->has_had_input |= step.input_ns > 0;
        step.has_input = state->has_had_input;
    }
    account_states(past, &step, detail);
    if (sources->gpu)
        gpu_history_account(sources->gpu, &step, detail);
    step.gpu.has_holes = step.has_gpu && sources->gpu_has_holes;
    step.has_gpu_waits = step.has_gpu || past->gpu_wait_ns;
    step.gpu_wait_ns = period_set_overlap(&past->gpu_waits, step.period);
    learn_from_stacks(past, state, step.period);
    find_segments(sources, state, found, &step, detail);
    sum_parts(sources->gpu, past, &step, detail);
    state->last_step = step.period;
    recent_add(&state->lengths, period_length(step.period));
    return step;
}
