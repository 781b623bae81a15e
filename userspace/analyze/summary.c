// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/summary.h"

#include "analyze/probe_cost.h"
#include "analyze/warnings.h"

/* What a loop among many jobs must compute to be taken for training, and not a daemon's round. */
#define LEAST_WORK_FRACTION 100
#define LEAST_WORK_NS MILLISECOND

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

    numbered.number = add_saturating(step->number, shift_of(summary, loop));
    while (summary->loops.count <= loop->index)
        vector_push(&summary->loops, (struct loop_summary){0});
    summary->loops.items[loop->index].loop = loop;
    summary->loops.items[loop->index].verdict_from_ns =
        summary->model->recording.settings.verdict_from_ns;
    loop_summary_add(&summary->loops.items[loop->index], wanted_of(summary, loop), &numbered,
                     detail);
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
    struct activity *activity = &summary->activity;

    capacity_note(&summary->capacity, summary->model, record);
    /* Records come in order of time, and a division for each would cost more than the count. */
    while (record->time_ns - activity->period.start_ns >= activity->begun * activity->bucket_ns)
        activity->begun++;
    activity->events_before[activity->begun] += events[record->kind];
    if (record->kind == RECORD_START && record->start.steps && !summary->picks_steps) {
        struct step_numbers wanted;

        summary->picks_own_numbers = summary->picks_steps =
            parse_step_numbers(record->start.steps, &wanted);
        summary->wanted = summary->picks_steps ? wanted : ALL_STEPS;
    }
    analysis_push(summary->analysis, record);
    if (record->kind == RECORD_TICK && record->tick.host_idle_ns)
        vector_push(&summary->loads, (struct load){record->time_ns, record->tick.host_idle_ns});
    /* The threads are reported just after the tick. */
    if (summary->loads.count && record->kind == RECORD_THREAD)
        vector_last(&summary->loads)->job_running_ns = summary->model->threads.running_ns;
}

static int compare_by_process(const void *left, const void *right)
{
    const struct loop_summary *a = left, *b = right;

    return COMPARE(a->loop->thread->pid, b->loop->thread->pid);
}

static int compare_by_length(const void *left, const void *right)
{
    const struct loop_summary *a = left, *b = right;

    return COMPARE(a->loop->is_evaluation, b->loop->is_evaluation) ?: COMPARE(b->length_ns, a->length_ns) ?: COMPARE(a->loop->index, b->loop->index);
}

static bool does_work(const struct loop_summary *loop)
{
    uint64_t work_ns = 0, length_ns = 0;

    vector_for_each (step, &loop->steps) {
        work_ns += step->parts_ns[PART_COMPUTE] + step->parts_ns[PART_GPU_BUSY] +
                   step->parts_ns[PART_LAUNCH_BOUND] + step->parts_ns[PART_GPU_SYNC] +
                   step->parts_ns[PART_GPU_COPY] + step->parts_ns[PART_COLLECTIVE];
        length_ns += period_length(step->period);
    }
    return work_ns >= length_ns / LEAST_WORK_FRACTION &&
           work_ns / loop->steps.count >= LEAST_WORK_NS;
}

static bool has_many_jobs(const struct summary *summary)
{
    return scope_has_many_jobs(summary->model->recording.settings.scope);
}

/* One batch from a dataset is a peek at its shapes, not a loop. */
static bool is_loop(const struct summary *summary, const struct loop_summary *loop)
{
    if (!loop->loop)
        return false;
    bool is_of_fetches = loop->loop->method == METHOD_TF_MAIN_THREAD ||
                         loop->loop->method == METHOD_TF_OTHER_THREAD ||
                         loop->loop->method == METHOD_TORCH_EVALUATION;

    return loop->steps.count > is_of_fetches &&
           (!has_many_jobs(summary) || !is_inferred(loop->loop->method) || does_work(loop));
}

/* A launcher is the parent of its ranks as a rank is of its workers, but has another's number. */
static bool is_launched_by(const struct summary *summary, const struct loop *loop,
                           const struct loop *other)
{
    const struct rank_record *rank = thread_rank(&summary->model->threads, loop->thread);
    const struct rank_record *others = thread_rank(&summary->model->threads, other->thread);

    return rank && (!others || others->job != rank->job) &&
           thread_descends_from(loop->thread, other->thread->pid);
}

static bool are_fellow_ranks(const struct summary *summary, const struct loop *loop,
                             const struct loop *other)
{
    const struct rank_record *rank = thread_rank(&summary->model->threads, loop->thread);
    const struct rank_record *others = thread_rank(&summary->model->threads, other->thread);

    return rank && others && rank->job == others->job && rank->rank != others->rank;
}

/*
 * Fetches with no backward are evaluation on a thread that trains. Elsewhere they feed someone, and
 * so do the loops of a job's workers and helpers.
 */
static bool is_only_support(const struct summary *summary, const struct loop *loop)
{
    bool has_training = false, has_others = false;

    vector_for_each (summed, &summary->loops) {
        const struct loop *other = summed->loop;

        if (is_inferred(loop->method) && is_launched_by(summary, other, loop))
            return true;
        if (other->method == METHOD_TORCH_EVALUATION || is_launched_by(summary, loop, other) ||
            (are_fellow_ranks(summary, loop, other) && is_inferred(other->method)) ||
            (has_many_jobs(summary) && !thread_is_within(loop->thread, other->thread->pid)))
            continue;
        if (is_inferred(loop->method) &&
            ((!is_inferred(other->method) && loop->method != METHOD_JITTED_LOOP) ||
             thread_descends_from(loop->thread, other->thread->pid)))
            return true;
        has_others = true;
        has_training |= other->thread == loop->thread && !is_inferred(other->method);
    }
    return loop->method == METHOD_TORCH_EVALUATION && !has_training &&
           (has_others || loop->thread->leader != loop->thread);
}

static void keep_loops(struct summary *summary, const bool *is_kept)
{
    size_t kept = 0;

    for (size_t i = 0; i < summary->loops.count; i++) {
        if (is_kept[i])
            summary->loops.items[kept++] = summary->loops.items[i];
        else
            loop_summary_deinit(&summary->loops.items[i]);
    }
    summary->loops.count = kept;
}

/* A job may mark its steps in several ways at once. The most trusted is the one reported. */
static void choose_loops(struct summary *summary)
{
    AUTO_FREE bool *is_kept = allocate(summary->loops.count, sizeof(*is_kept));
    struct loop_summary *loops = summary->loops.items;

    for (size_t i = 0; i < summary->loops.count; i++)
        is_kept[i] = is_loop(summary, &loops[i]);
    keep_loops(summary, is_kept);
    for (size_t i = 0; i < summary->loops.count; i++)
        is_kept[i] = loops[i].loop->method < METHOD_TORCH_EVALUATION ||
                     !is_only_support(summary, loops[i].loop);
    keep_loops(summary, is_kept);

    vector_sort(&summary->loops, compare_by_process);
    for (size_t i = 0, first = 0; i < summary->loops.count; i++) {
        if (compare_by_process(&loops[first], &loops[i]))
            first = i;
        is_kept[i] = true;
        for (size_t j = first;
             is_kept[i] && j < summary->loops.count && !compare_by_process(&loops[i], &loops[j]);
             j++)
            is_kept[i] = !loop_summary_is_shadowed_by(&loops[i], &loops[j]);
    }
    keep_loops(summary, is_kept);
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
        loop_summary_finish(&summary->loops.items[i],
                            wanted_of(summary, summary->loops.items[i].loop));
        is_kept[i] = summary->loops.items[i].steps.count;
    }
    keep_loops(summary, is_kept);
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

/* Findings point at their loops, so they are made afresh for the new order. */
static void take_in_join(struct summary *summary)
{
    vector_for_each (finding, &summary->findings)
        finding_deinit(finding);
    summary->findings.count = 0;
    if (summary->loops.count)
        qsort_r(summary->loops.items, summary->loops.count, sizeof(*summary->loops.items),
                compare_by_position, summary);
    findings_gather(summary);
    rank_set_apply(summary->ranks, summary->capture, summary);
}

struct error *summary_init(struct summary *summary, struct capture_reader *reader,
                           const struct step_numbers *wanted)
{
    struct error *error = summary_init_among(summary, reader, wanted, &summary->own_ranks, 0);

    if (error)
        return error;
    rank_set_add(&summary->own_ranks, summary, 0);
    rank_set_join(&summary->own_ranks);
    if (summary->own_ranks.jobs.count)
        take_in_join(summary);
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
        .activity = {period, period_length(period) / ACTIVITY_BUCKETS + 1,
                     allocate(ACTIVITY_BUCKETS + 1, sizeof(uint64_t))},
    };
    summary->model = analysis_model(summary->analysis);
    struct error *error = capture_read(reader, collect_record, summary);
    if (error)
        return error;

    analysis_finish(summary->analysis);
    for (size_t i = 0; i < ACTIVITY_BUCKETS; i++)
        summary->activity.events_before[i + 1] += summary->activity.events_before[i];
    choose_loops(summary);
    hangs_gather(summary);
    finish_loops(summary);
    take_in_join(summary);
    warnings_gather(summary);
    return NULL;
}

void summary_deinit(struct summary *summary)
{
    vector_for_each (loop, &summary->loops)
        loop_summary_deinit(loop);
    vector_deinit(&summary->loops);
    vector_for_each (finding, &summary->findings)
        finding_deinit(finding);
    vector_deinit(&summary->findings);
    vector_for_each (hang, &summary->hangs)
        evidence_deinit(&hang->evidence);
    vector_deinit(&summary->hangs);
    vector_deinit(&summary->loads);
    vector_for_each (warning, &summary->warnings)
        free(*warning);
    vector_deinit(&summary->warnings);
    rank_set_deinit(&summary->own_ranks);
    free(summary->no_gpu_reason);
    free(summary->activity.events_before);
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

bool summary_spare_cpus(const struct summary *summary, const struct loop_summary *loop,
                        const struct thread *thread, double *cpus)
{
    uint64_t start_ns = loop->steps.items[0].period.start_ns;
    uint64_t end_ns = vector_last(&loop->steps)->period.end_ns;
    size_t first = vector_partition(&summary->loads, load, load->time_ns < start_ns);
    size_t end = vector_partition(&summary->loads, load, load->time_ns <= end_ns);

    if (end < first + 2) /* a short loop has to make do with the ticks around it */
        end = min_u64(end + 1, summary->loads.count);
    if (end < first + 2)
        first = excess(first, 1);
    if (end < first + 2)
        return false;
    const struct load *from = &summary->loads.items[first], *to = &summary->loads.items[end - 1];
    double span_ns = (double)max_u64(excess(to->time_ns, from->time_ns), 1);
    double unused =
        thread->allowed_cpus - (double)excess(to->job_running_ns, from->job_running_ns) / span_ns;

    *cpus = (double)excess(to->host_idle_ns, from->host_idle_ns) / span_ns;
    if (thread->allowed_cpus && unused < *cpus)
        *cpus = unused;
    return true;
}
