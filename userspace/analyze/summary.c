// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/summary.h"

#include "analyze/core/probe_cost.h"
#include "analyze/findings/loop_gpus.h"
#include "analyze/findings/timed_steps.h"
#include "analyze/findings/uneven_steps.h"
#include "analyze/steps/select.h"
#include "analyze/warnings.h"

#define EVENTS_PER_CYCLE 5 /* three states, a slice of a CPU, and a wake-up */

static int64_t shift_of(const struct summary *summary, const struct loop *loop)
{
    const struct rank_loop *joined = summary_joined_loop(summary, loop);

    return joined ? shift_of_numbers(joined) : 0;
}

static struct step_numbers wanted_of(const struct summary *summary, const struct loop *loop)
{
    int64_t shift = summary->picks_own_numbers ? shift_of(summary, loop) : 0;

    return (struct step_numbers){add_saturating(summary->wanted.first, shift),
                                 add_saturating(summary->wanted.last, shift)};
}

static void collect_step(void *context, const struct loop *loop, const struct step *step,
                         const struct step_detail *detail)
{
    struct summary *summary = context;
    struct step numbered = *step;

    if (!capacity_take_step(&summary->capacity))
        return;
    numbered.number = add_saturating(step->number, shift_of(summary, loop));
    while (summary->loops.count <= loop->index)
        vector_push(&summary->loops, (struct loop_summary){0});
    summary->loops.items[loop->index].loop = loop;
    summary->loops.items[loop->index].verdict_from_ns =
        summary->model->recording.settings.verdict_from_ns;
    loop_summary_add(&summary->loops.items[loop->index], wanted_of(summary, loop), &numbered,
                     detail);
}

/* A capture that is being followed outgrows the period that it had at first. */
static void widen_buckets(struct event_density *density)
{
    uint64_t *events = density->events_before;

    for (size_t i = 1; i <= DENSITY_BUCKETS; i++)
        events[i] = i <= DENSITY_BUCKETS / 2 ? events[2 * i - 1] + events[2 * i] : 0;
    density->bucket_ns *= 2;
    density->begun = (density->begun + 1) / 2;
}

static void collect_record(void *context, const struct record *record)
{
    static const uint8_t events[RECORD_KIND_LIMIT] = {
        [RECORD_CYCLE] = EVENTS_PER_CYCLE,
        [RECORD_SYSCALL] = 1,
        [RECORD_MARK] = 1,
        [RECORD_GPU_CALL] = 1,
        [RECORD_GPU_OP] = 1,
        [RECORD_STACK] = 1,
        [RECORD_HOST_OP] = 1,
    };
    struct summary *summary = context;
    struct event_density *density = &summary->density;

    capacity_note(&summary->capacity, summary->model, record);
    /* Records come in order of time, and a division for each would cost more than the count. */
    while (sub_sat(record->time_ns, density->period.start_ns) >=
           density->begun * density->bucket_ns) {
        if (density->begun == DENSITY_BUCKETS)
            widen_buckets(density);
        else
            density->begun++;
    }
    density->events_before[density->begun] += events[record->kind];
    if (record->kind == RECORD_START && record->start.steps && !summary->picks_steps) {
        struct step_numbers wanted;

        summary->picks_own_numbers = summary->picks_steps =
            parse_step_numbers(record->start.steps, &wanted);
        summary->wanted = summary->picks_steps ? wanted : ALL_STEPS;
    }
    analysis_push(summary->analysis, record);
    if (record->kind == RECORD_TICK && record->tick.host_idle_ns)
        vector_push(&summary->loads, (struct cpu_load){record->time_ns, record->tick.host_idle_ns});
    /* The threads are reported just after the tick. */
    if (summary->loads.count && record->kind == RECORD_THREAD)
        vector_last(&summary->loads)->job_running_ns = summary->model->threads.running_ns;
}

static int compare_by_length(const void *left, const void *right)
{
    const struct loop_summary *a = left, *b = right;

    uint64_t a_ns = a->length_ns - a->totals.length_ns + a->totals.whole_ns;
    uint64_t b_ns = b->length_ns - b->totals.length_ns + b->totals.whole_ns;

    if (a->loop->is_evaluation != b->loop->is_evaluation)
        return COMPARE(a->loop->is_evaluation, b->loop->is_evaluation);
    return a_ns != b_ns ? COMPARE(b_ns, a_ns) : COMPARE(a->loop->index, b->loop->index);
}

static void note_numbers_found(struct summary *summary)
{
    const struct loop_summary *main_loop = NULL;

    vector_for_each (loop, &summary->loops)
        if (!main_loop || (COMPARE(loop->loop->is_evaluation, main_loop->loop->is_evaluation)
                               ?: COMPARE(main_loop->steps.count, loop->steps.count)) < 0)
            main_loop = loop;
    if (!main_loop)
        return;
    summary->found = (struct step_numbers){INT64_MAX, INT64_MIN};
    vector_for_each (step, &main_loop->steps) {
        summary->found.first =
            step->number < summary->found.first ? step->number : summary->found.first;
        summary->found.last =
            step->number > summary->found.last ? step->number : summary->found.last;
    }
    summary->has_found_steps = true;
}

static void finish_loops(struct summary *summary)
{
    AUTO_FREE bool *is_kept = allocate(summary->loops.count, sizeof(*is_kept));
    struct period picked = {UINT64_MAX, 0};

    note_numbers_found(summary);
    for (size_t i = 0; i < summary->loops.count; i++) {
        if (summary->picks_steps) /* timed steps have no numbers to be picked by */
            summary->loops.items[i].timed = (struct timed_steps){0};
        loop_summary_finish(&summary->loops.items[i],
                            wanted_of(summary, summary->loops.items[i].loop));
        if (summary->loops.items[i].totals.steps)
            split_gpu_time(summary->model, &summary->loops.items[i]);
        explain_uneven_steps(&summary->loops.items[i]);
        is_kept[i] = summary->loops.items[i].steps.count;
    }
    loop_list_keep(&summary->loops, is_kept);
    vector_sort(&summary->loops, compare_by_length);
    vector_for_each (loop, &summary->loops) {
        picked.start_ns = min_u64(picked.start_ns, loop->steps.items[0].period.start_ns);
        picked.end_ns = max_u64(picked.end_ns, vector_last(&loop->steps)->period.end_ns);
    }
    summary->period =
        summary->picks_steps && summary->loops.count ? picked : summary->model->recording.period;
}

static int compare_by_position(const void *left, const void *right, void *context)
{
    const struct rank_loop *a =
        summary_joined_loop(context, ((const struct loop_summary *)left)->loop);
    const struct rank_loop *b =
        summary_joined_loop(context, ((const struct loop_summary *)right)->loop);

    return COMPARE(a ? a->position : SIZE_MAX, b ? b->position : SIZE_MAX)
               ?: compare_by_length(left, right);
}

static int compare_most_lost_first(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;

    if (a->lost_ns != b->lost_ns)
        return COMPARE(b->lost_ns, a->lost_ns);
    return a->loop != b->loop ? COMPARE(a->loop, b->loop) : COMPARE(a->cause, b->cause);
}

/* Findings point at their loops, so they are made afresh for the new order. */
static void judge_with_join(struct summary *summary)
{
    struct judged_run run = summary_judged_run(summary);

    finding_list_deinit(&summary->findings);
    finding_list_deinit(&summary->minor);
    if (summary->loops.count)
        qsort_r(summary->loops.items, summary->loops.count, sizeof(*summary->loops.items),
                compare_by_position, summary);
    vector_for_each (loop, &summary->loops) {
        const struct rank_loop *joined =
            summary->ranks->only_numbers_steps ? NULL : summary_joined_loop(summary, loop->loop);

        if (joined)
            apply_join(joined, loop);
        judge_loop(&run, loop, joined && joined->straggler.advice ? &joined->straggler : NULL,
                   &summary->findings, &summary->minor);
    }
    vector_sort(&summary->findings, compare_most_lost_first);
    if (!summary->ranks->only_numbers_steps)
        apply_absence(&summary->ranks->absence, &summary->ranks->groups, summary->capture,
                      &summary->hangs);
}

struct error *summary_init(struct summary *summary, struct capture_reader *reader,
                           const struct step_numbers *wanted)
{
    struct error *error = summary_init_among(summary, reader, wanted, &summary->own_ranks, 0);

    if (error)
        return error;
    rank_set_add(&summary->own_ranks, summary, 0);
    rank_set_join(&summary->own_ranks);
    if (summary->own_ranks.jobs.count || summary->own_ranks.absence.waiter)
        judge_with_join(summary);
    vector_for_each (warning, &summary->own_ranks.warnings)
        vector_push(&summary->warnings, copy_string(*warning));
    return NULL;
}

struct error *summary_init_among(struct summary *summary, struct capture_reader *reader,
                                 const struct step_numbers *wanted, const struct rank_set *ranks,
                                 size_t capture)
{
    struct period period = capture_period(reader);

    *summary = (struct summary){
        .analysis = analysis_create(collect_step, summary),
        .capacity = {reader},
        .ranks = ranks,
        .capture = capture,
        .picks_steps = wanted,
        .wanted = wanted ? *wanted : ALL_STEPS,
        .density = {period, period_length(period) / DENSITY_BUCKETS + 1,
                    allocate(DENSITY_BUCKETS + 1, sizeof(uint64_t))},
    };
    summary->model = analysis_model(summary->analysis);
    struct error *error = activity_rules_check();

    if (!error)
        error = capture_read(reader, collect_record, summary);
    if (error)
        return error;

    analysis_finish(summary->analysis);
    error = capture_take_refusal(reader);
    if (error)
        return error;
    summary->density.period.end_ns =
        max_u64(period.end_ns, summary->model->recording.period.end_ns);
    for (size_t i = 0; i < DENSITY_BUCKETS; i++)
        summary->density.events_before[i + 1] += summary->density.events_before[i];
    select_loops(summary->model, &summary->loops);
    attach_timed_steps(&summary->model->thinned, &summary->loops);
    summary->hangs =
        find_hangs(summary->model, analysis_progress(summary->analysis), &summary->loops);
    finish_loops(summary);
    judge_with_join(summary);
    summary->phases =
        find_phases(summary->model, analysis_profile(summary->analysis), &summary->loops);
    warnings_gather(summary);
    return NULL;
}

void summary_deinit(struct summary *summary)
{
    vector_for_each (loop, &summary->loops)
        loop_summary_deinit(loop);
    vector_deinit(&summary->loops);
    finding_list_deinit(&summary->findings);
    finding_list_deinit(&summary->minor);
    hang_list_deinit(&summary->hangs);
    vector_deinit(&summary->phases);
    vector_deinit(&summary->loads);
    vector_for_each (warning, &summary->warnings)
        free(*warning);
    vector_deinit(&summary->warnings);
    rank_set_deinit(&summary->own_ranks);
    free(summary->no_gpu_reason);
    free(summary->density.events_before);
    if (summary->analysis)
        analysis_destroy(summary->analysis);
}

uint64_t summary_probe_cost_ns(const struct summary *summary)
{
    const struct recording *recording = &summary->model->recording;
    uint64_t switch_ns =
        recording->settings.level == LEVEL_LIGHT ? LIGHT_SWITCH_COST_NS : SWITCH_COST_NS;
    uint64_t cost_ns = recording->cost.uprobe_cost_ns + recording->cost.stack_cost_ns;

    vector_for_each (thread, &summary->model->threads.all) {
        cost_ns += (*thread)->switches * switch_ns;
        vector_for_each (syscall, &(*thread)->syscalls)
            cost_ns += syscall->count * SYSCALL_COST_NS;
    }
    return cost_ns;
}

enum verdict_word summary_verdict(const struct summary *summary)
{
    enum verdict_word worst = summary->hangs.count ? VERDICT_HANG : VERDICT_NONE;

    vector_for_each (loop, &summary->loops) {
        const struct rank_loop *joined = summary_joined_loop(summary, loop->loop);

        worst = max_u64(worst, loop->verdict);
        if (joined && joined->job && joined->job->ranks.count > 1)
            worst = max_u64(worst, job_verdict(joined->job));
    }
    return worst;
}
