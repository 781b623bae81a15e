// SPDX-License-Identifier: BSD-2-Clause
/* Runs the analysis over a capture, then selects its loops and makes their verdicts. */
#include "analyze/summary/summarize.h"

#include "analyze/findings/loop_gpus.h"
#include "analyze/findings/timed_steps.h"
#include "analyze/findings/uneven_steps.h"
#include "analyze/ranks/join.h"
#include "analyze/summary/loop_replay.h"
#include "analyze/summary/rank_digest.h"
#include "analyze/summary/select_loops.h"
#include "analyze/summary/warnings.h"

#define RECORDS_PER_LIMIT_CHECK 1024

/* What is needed only while a summary is being made. */
struct reading {
    struct summary *summary;
    struct capture_reader *reader;
    struct step_numbers wanted;
    bool is_wanted_by_capture; /* `wanted` uses the capture's step numbers, not the join's */
    uint64_t records;
    uint64_t steps;
    struct log_budget log_budget;
    size_t most_logged; /* the highest that log_budget.kept has been */
};

/*
 * The capture reader already limits memory. These checks limit the tables that are searched
 * linearly, so that a small forged capture cannot take hours. The limits grow with the file's size,
 * faster than any real recording's tables do. docs/internals/faults.md lists them.
 */
static void check_table_limits(const struct reading *reading, const struct record *record)
{
    const struct model *model = reading->summary->model;
    uint64_t file_bytes = capture_size_bytes(reading->reader);
    const struct thread *caller = record->kind == RECORD_SYSCALL_SUM
                                      ? thread_find(&model->threads, record->syscall_sum.tid)
                                      : NULL;
    const struct {
        const char *what;
        uint64_t count;
        uint64_t limit;
    } tables[] = {
        {"threads", model->threads.all.count, (1 << 17) + file_bytes / 8},
        {"processes on GPUs", model->gpu.processes.count, (1 << 12) + file_bytes / 64},
        {"kinds of syscall in one thread", caller ? caller->syscalls.count : 0, 1 << 10},
    };

    for (size_t i = 0; i < ARRAY_LENGTH(tables); i++)
        if (tables[i].count > tables[i].limit)
            capture_refuse(reading->reader, format_count(tables[i].limit).text, tables[i].what);
}

/*
 * Steps are limited by their count and not by their memory, since in a real capture an evenly
 * spaced step takes only a few bytes. Past the limit, refuses the capture and returns false.
 */
static bool count_step(struct reading *reading)
{
    uint64_t limit = (1 << 18) + capture_size_bytes(reading->reader) / 2;

    /*
     * Allow three times a step's size: the list of steps doubles as it grows, and a step has its
     * inputs and stalls too.
     */
    capture_allow_memory(reading->reader, 3 * sizeof(struct step));
    if (++reading->steps > limit)
        capture_refuse(reading->reader, format_count(limit).text, "steps");
    return reading->steps <= limit;
}

static int64_t shift_of(const struct summary *summary, const struct loop *loop)
{
    const struct rank_loop *joined = summary_joined_loop(summary, loop);

    return joined ? shift_of_numbers(joined) : 0;
}

static struct step_numbers wanted_steps_of(const struct reading *reading, const struct loop *loop)
{
    int64_t shift = reading->is_wanted_by_capture ? shift_of(reading->summary, loop) : 0;

    return (struct step_numbers){.first = add_saturating(reading->wanted.first, shift),
                                 .last = add_saturating(reading->wanted.last, shift)};
}

static void log_work(struct reading *reading, struct loop_summary *loop, const struct step *step,
                     const struct step_detail *detail)
{
    const struct summary *summary = reading->summary;
    struct log_budget *budget = &reading->log_budget;

    if (summary->model->recording.settings.level == LEVEL_LIGHT &&
        !summary->model->recording.settings.imported_from)
        return;
    if (step->period.start_ns >= loop->verdict_from_ns)
        work_log_add(loop->work_log, budget, analysis_window(summary->analysis), loop->loop->thread,
                     loop->wanted_steps - 1, step, detail);
    /* The logs have a limit of their own. A list may have room for twice its pieces. */
    capture_allow_memory(reading->reader,
                         sub_sat(budget->kept, reading->most_logged) * 2 * sizeof(struct piece));
    reading->most_logged = max_u64(reading->most_logged, budget->kept);
}

static void on_step(void *context, const struct loop *loop, const struct step *step,
                    const struct step_detail *detail)
{
    struct reading *reading = context;
    struct summary *summary = reading->summary;
    struct step numbered = *step;

    if (!count_step(reading))
        return;
    numbered.number = add_saturating(step->number, shift_of(summary, loop));
    while (summary->loops.count <= loop->index)
        vector_push(&summary->loops, (struct loop_summary){0});
    struct loop_summary *loop_summary = &summary->loops.items[loop->index];
    size_t earlier_steps = loop_summary->wanted_steps;

    loop_summary->loop = loop;
    loop_summary->work_log = loop_summary->work_log ?: allocate(1, sizeof(struct work_log));
    loop_summary->verdict_from_ns = summary->model->recording.settings.verdict_from_ns;
    loop_summary_add(loop_summary, wanted_steps_of(reading, loop), &numbered, detail);
    if (loop_summary->wanted_steps > earlier_steps)
        log_work(reading, loop_summary, step, detail);
    step_spool_add_step(&summary->spool, loop, step, detail);
}

static void on_record(void *context, const struct record *record)
{
    struct reading *reading = context;
    struct summary *summary = reading->summary;

    if (++reading->records % RECORDS_PER_LIMIT_CHECK == 0 || record->kind == RECORD_SYSCALL_SUM)
        check_table_limits(reading, record);
    event_density_add(&summary->density, record);
    if (record->kind == RECORD_START && record->start.steps && !summary->picks_steps) {
        struct step_numbers wanted;

        summary->picks_steps = parse_step_numbers(record->start.steps, &wanted);
        reading->is_wanted_by_capture = summary->picks_steps;
        reading->wanted = summary->picks_steps ? wanted : ALL_STEPS;
    }
    if (record->kind == RECORD_HOST_OP)
        step_spool_add_operator(&summary->spool, record);
    analysis_push(summary->analysis, record);
    if (record->kind == RECORD_TICK && record->tick.host_idle_ns)
        vector_push(&summary->loads, (struct cpu_load){.time_ns = record->time_ns,
                                                       .host_idle_ns = record->tick.host_idle_ns});
    /* The threads' running times are reported just after each tick. */
    if (summary->loads.count && record->kind == RECORD_THREAD)
        vector_last(&summary->loads)->job_running_ns = summary->model->threads.running_ns;
}

static struct error *read_capture(struct reading *reading)
{
    struct summary *summary = reading->summary;
    struct error *error = activity_rules_check();

    if (error)
        return error;
    error = capture_read(reading->reader, on_record, reading);
    if (error)
        return error;
    analysis_finish(summary->analysis);
    event_density_finish(&summary->density, summary->model->recording.period.end_ns);
    step_spool_finish(&summary->spool);
    return capture_take_refusal(reading->reader);
}

static int compare_by_length(const void *left, const void *right)
{
    const struct loop_summary *a = left, *b = right;

    uint64_t a_ns = a->length_ns - a->totals.length_ns + a->totals.whole_ns;
    uint64_t b_ns = b->length_ns - b->totals.length_ns + b->totals.whole_ns;

    if (a->loop->is_evaluation != b->loop->is_evaluation)
        return COMPARE(a->loop->is_evaluation, b->loop->is_evaluation);
    if (a_ns != b_ns)
        return COMPARE(b_ns, a_ns);
    return COMPARE(a->loop->index, b->loop->index);
}

static void find_step_numbers(struct summary *summary)
{
    const struct loop_summary *main_loop = NULL;

    vector_for_each (loop, &summary->loops)
        if (!main_loop || loop_has_more_steps(loop, main_loop))
            main_loop = loop;
    if (!main_loop)
        return;
    summary->found = (struct step_numbers){.first = INT64_MAX, .last = INT64_MIN};
    vector_for_each (step, &main_loop->steps) {
        if (step->number < summary->found.first)
            summary->found.first = step->number;
        if (step->number > summary->found.last)
            summary->found.last = step->number;
    }
    summary->has_found_steps = true;
}

static void finish_loops(const struct reading *reading)
{
    struct summary *summary = reading->summary;
    AUTO_FREE bool *is_kept = allocate(summary->loops.count, sizeof(*is_kept));
    struct period picked = {.start_ns = UINT64_MAX, .end_ns = 0};

    find_step_numbers(summary);
    for (size_t i = 0; i < summary->loops.count; i++) {
        struct loop_summary *loop = &summary->loops.items[i];

        /* Steps that were only timed have no numbers, so they cannot be selected. */
        if (summary->picks_steps)
            loop->timed = (struct timed_steps){0};
        loop_summary_finish(loop, wanted_steps_of(reading, loop->loop));
        if (loop->totals.steps)
            split_gpu_time(summary->model, loop);
        explain_uneven_steps(loop);
        is_kept[i] = loop->steps.count > 0;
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
    size_t a_position = a ? a->position : SIZE_MAX;
    size_t b_position = b ? b->position : SIZE_MAX;

    if (a_position != b_position)
        return COMPARE(a_position, b_position);
    return compare_by_length(left, right);
}

static int compare_most_lost_first(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;

    if (a->lost_ns != b->lost_ns)
        return COMPARE(b->lost_ns, a->lost_ns);
    if (a->loop != b->loop)
        return COMPARE(a->loop, b->loop);
    return COMPARE(a->cause, b->cause);
}

/*
 * Sorts the loops and makes their findings. Any earlier findings are discarded, because sorting
 * moves the loops that they point at.
 */
static void decide_verdicts(struct summary *summary)
{
    struct verdict_context run = summary_verdict_context(summary);

    finding_list_deinit(&summary->findings);
    finding_list_deinit(&summary->minor);
    if (summary->loops.count)
        qsort_r(summary->loops.items, summary->loops.count, sizeof(*summary->loops.items),
                compare_by_position, summary);
    vector_for_each (loop, &summary->loops) {
        const struct rank_loop *joined = summary->join.ranks->only_numbers_steps
                                             ? NULL
                                             : summary_joined_loop(summary, loop->loop);

        if (joined)
            apply_join(joined, loop);
        attach_replay(summary, loop);
        decide_loop_verdict(
            &run, loop, joined && joined->waits.straggler.advice ? &joined->waits.straggler : NULL,
            &summary->findings, &summary->minor);
    }
    vector_sort(&summary->findings, compare_most_lost_first);
    if (!summary->join.ranks->only_numbers_steps)
        apply_absence(&summary->join.ranks->absence, &summary->join.ranks->groups,
                      summary->join.capture, &summary->hangs);
}

/* A single capture may still hold several ranks. */
static void join_own_ranks(struct summary *summary)
{
    struct rank_set *ranks = &summary->join.own_ranks;

    rank_set_add(ranks, summary, 0);
    rank_set_join(ranks);
    if (ranks->jobs.count || ranks->absence.waiter)
        decide_verdicts(summary);
    vector_for_each (warning, &ranks->warnings)
        vector_push(&summary->warnings, copy_string(*warning));
}

struct error *summary_init(struct summary *summary, struct capture_reader *reader,
                           struct summary_options options)
{
    struct reading reading = {
        .summary = summary,
        .reader = reader,
        .wanted = options.wanted ? *options.wanted : ALL_STEPS,
    };

    *summary = (struct summary){
        .analysis = analysis_create(on_step, &reading),
        .picks_steps = options.wanted != NULL,
        .join = {.ranks = options.ranks ?: &summary->join.own_ranks, .capture = options.capture},
    };
    summary->model = analysis_model(summary->analysis);
    event_density_init(&summary->density, capture_period(reader));
    if (options.spools_steps)
        step_spool_open(&summary->spool);
    struct error *error = read_capture(&reading);

    if (error)
        return error;
    select_loops(summary->model, &summary->loops);
    attach_timed_steps(&summary->model->thinned, &summary->loops);
    summary->hangs =
        find_hangs(summary->model, analysis_progress(summary->analysis), &summary->loops);
    finish_loops(&reading);
    decide_verdicts(summary);
    summary->phases =
        find_phases(summary->model, analysis_profile(summary->analysis), &summary->loops);
    warnings_gather(summary);
    if (!options.ranks)
        join_own_ranks(summary);
    return NULL;
}
