// SPDX-License-Identifier: BSD-2-Clause
/* Accounts for one step: its input, thread states, GPU work and labelled segments. */
#include "analyze/accounting.h"

#include "analyze/attribute/critical_path.h"

/* Copies the waits for input that fall inside the step to `detail`, and sums them. */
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
        vector_push(&detail->waits, (struct step_wait){
                                        .syscall = reason->syscall,
                                        .resource = reason->resource,
                                        .is_input = is_input,
                                        .blocked_ns = blocked_ns,
                                    });
}

static void account_states(const struct thread_past *past, struct step *step,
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
        add_wait(detail, wait_reason_of(past, interval), true, input_ns);
        add_wait(detail, wait_reason_of(past, interval), false, work_ns);
    }
}

/*
 * For tf.data, the stack at the step's last mark shows whether the loop is evaluation. For other
 * loops, that stack becomes the anchor for recognising unmarked fetches (see fetch_evidence_for).
 */
static void learn_from_mark_stack(const struct thread_past *past, struct loop_state *state,
                                  struct period step)
{
    size_t marks = vector_partition(&past->marks, old, old->period.end_ns < step.end_ns);
    const struct stack_sample *mark = marks ? &past->marks.items[marks - 1] : NULL;
    enum step_method method = state->loop.method;

    if (mark && mark->period.end_ns >= step.start_ns && !is_inferred(method)) {
        if (is_tf_data_method(method))
            state->loop.is_evaluation = stack_has_activity(mark->python, ACTIVITY_EVALUATION) ||
                                        stack_has_role(mark->python, FRAME_PREDICTION);
        else
            state->activities.anchor = mark->python;
    }
    state->activities.has_trained |= step_method_info[method].means_training;
}

struct path_context path_context_of(const struct accounting_data *data, const struct thread *thread,
                                    const struct loop_state *state)
{
    bool has_steps = state && period_length(state->last_step);

    return (struct path_context){
        .window = data->window,
        .thread = thread,
        .marks =
            {
                .input = state && state->has_had_input ? state->inputs : NULL,
                .optimizer = data->optimizer,
            },
        .walked = data->walked,
        .look_back_ns = loop_look_back_ns(state),
        .new_workers_from_ns = has_steps ? state->last_step.start_ns : 0,
    };
}

/* The gap before a step, or the step itself. */
struct timespan {
    struct period period;
    struct gpu_phases phases; /* empty if there is no GPU data */
    size_t first_segment, segment_count;
};

static void timespan_deinit(struct timespan *span)
{
    gpu_phases_deinit(&span->phases);
}

static void find_path_states(const struct accounting_data *data, const struct path_context *context,
                             const struct step *step, struct timespan *span, segment_list *segments)
{
    span->first_segment = segments->count;
    if (!period_length(span->period))
        return;
    if (step->has_gpu && span->period.start_ns >= data->gpu->complete_since_ns) {
        gpu_phases_find(data->gpu, context->thread, span->period, &span->phases);
        follow_gaps(context, &span->phases, segments);
    } else {
        follow_critical_path(context, span->period, segments);
    }
    if (!step->has_states)
        host_activity_explain(data->activity, span->phases.all.count ? context->thread : NULL,
                              segments, span->first_segment);
    span->segment_count = segments->count - span->first_segment;
}

/*
 * Appends the span's segments to `segments` with their categories, and sums the time by category.
 * Without a GPU timeline, the GPU is known to be busy only while the thread waits for it.
 */
static void find_categories(const struct accounting_data *data, struct loop_state *state,
                            const struct timespan *span, const segment_list *host_segments,
                            struct step_gpu *gpu, uint64_t categories_ns[CATEGORY_COUNT],
                            segment_list *segments)
{
    const struct period_set *waits = &thread_past_of(data->window, state->loop.thread)->gpu_waits;
    const struct segment *first = host_segments->items + span->first_segment;
    size_t before = segments->count;

    if (span->phases.all.count) {
        label_gpu(data->window, &span->phases, &state->sync_debts, gpu, first, span->segment_count,
                  segments);
    } else {
        for (const struct segment *host = first; host < first + span->segment_count; host++) {
            uint64_t gpu_busy_ns = period_set_overlap(waits, host->period);

            vector_push(segments, *host);
            vector_last(segments)->category = host_category_of(host->state, host->activity);
            vector_last(segments)->lost_ns -= gpu_busy_ns;
            categories_ns[CATEGORY_GPU_BUSY] += gpu_busy_ns;
        }
    }
    for (size_t i = before; i < segments->count; i++)
        categories_ns[segments->items[i].category] += segments->items[i].lost_ns;
}

static void find_segments(const struct accounting_data *data, struct loop_state *state,
                          struct period gap_period, struct step *step, struct step_detail *detail)
{
    struct path_context path = path_context_of(data, state->loop.thread, state);
    CLEANUP(timespan_deinit) struct timespan gap = {.period = gap_period};
    CLEANUP(timespan_deinit) struct timespan inside = {.period = step->period};
    segment_list *host_segments = &detail->host_segments;
    /* The gap gets its own GPU totals, so that the step's totals cover only the step. */
    struct step_gpu gap_gpu = {.kernels = step->gpu.kernels,
                               .has_lost_records = step->gpu.has_lost_records};

    if (!step->has_input)
        path.marks.input = NULL;
    host_segments->count = 0;
    find_path_states(data, &path, step, &gap, host_segments);
    find_path_states(data, &path, step, &inside, host_segments);
    label_activities(
        &(struct activity_context){
            .window = data->window,
            .thread = state->loop.thread,
            .evaluations = data->evaluations,
            .has_marked_input = step->has_input,
            .is_evaluation = state->loop.is_evaluation,
            .step_start_ns = step->period.start_ns,
            .steps = state->lengths.count + 1,
        },
        &state->activities, host_segments);
    for (size_t i = 0; i < host_segments->count; i++) {
        const struct segment *host = &host_segments->items[i];

        state->loop.runs_model |= (ACTIVITY_BIT(host->activity) & MODEL_ACTIVITIES) != 0;
        if (host->is_running && !host->is_displacing && host->thread)
            thread_window_add_awaited_work(data->window, host->thread, host->is_input,
                                           period_length(host->period));
        if (i < gap.segment_count && host->marked == ACTIVITY_INPUT && host->is_input)
            step->gap.input_ns += period_length(host->period);
    }
    find_categories(data, state, &gap, host_segments, &gap_gpu, step->gap.categories_ns,
                    &detail->segments);
    detail->gap_segments = detail->segments.count;
    find_categories(data, state, &inside, host_segments, &step->gpu, step->categories_ns,
                    &detail->segments);
    /* A sync debt (see gpu_gaps.h) can carry over into the next step, but no further. */
    sync_debts_forget_before(&state->sync_debts, step->period.start_ns);
}

/*
 * The gap that is accounted for together with this step. An evaluation loop has no gaps: training
 * runs between one evaluation and the next, and the training loop accounts for that time.
 */
static struct period gap_before(const struct loop_state *state, const struct found_step *found)
{
    uint64_t from_ns = max_u64(state->last_step.end_ns, found->earliest_gap_start_ns);

    if (!period_length(state->last_step) || state->loop.is_evaluation ||
        sub_sat(found->period.start_ns, from_ns) > LONGEST_GAP_NS)
        from_ns = found->period.start_ns;
    return (struct period){min_u64(from_ns, found->period.start_ns), found->period.start_ns};
}

struct step account_for_step(const struct accounting_data *data, struct loop_state *state,
                             const struct found_step *found, struct step_detail *detail)
{
    const struct thread_past *past = thread_past_of(data->window, state->loop.thread);
    struct step step = {.number = found->number, .period = found->period};

    detail->inputs.periods.count = detail->waits.count = detail->segments.count = 0;
    detail->device_times.count = 0;
    learn_from_mark_stack(past, state, step.period);
    struct period gap = gap_before(state, found);

    step.gap.length_ns = period_length(gap);
    if (found->may_have_input) {
        account_input(state->inputs, &step, detail);
        state->has_had_input |= step.input_ns || period_set_overlap(state->inputs, gap) >
                                                     period_set_overlap(data->evaluations, gap);
        step.has_input = state->has_had_input;
    }
    account_states(past, &step, detail);
    detail->jitted_calls = vector_partition(&past->jitted_ns, call, *call < step.period.end_ns) -
                           vector_partition(&past->jitted_ns, call, *call < gap.start_ns);
    if (data->gpu)
        gpu_window_account(data->gpu, &step, detail);
    step.gpu.has_lost_records = step.has_gpu && data->gpu_lost_records;
    step.has_gpu_waits = step.has_gpu || past->gpu_wait_ns;
    step.gpu_wait_ns = period_set_overlap(&past->gpu_waits, step.period);
    step.ends_with_gpu_wait =
        period_set_overlap(&past->gpu_waits, (struct period){sub_sat(step.period.end_ns, BRIEF_NS),
                                                             step.period.end_ns}) > 0;
    step.has_optimizer_step = period_set_overlap(data->optimizer, step.period) > 0;
    find_segments(data, state, gap, &step, detail);
    state->last_step = step.period;
    recent_add(&state->lengths, step_whole_ns(&step));
    return step;
}
