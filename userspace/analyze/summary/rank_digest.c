// SPDX-License-Identifier: BSD-2-Clause
/* Builds the rank_loop and rank_process digests of one capture. */
#include "analyze/summary/rank_digest.h"

#include "analyze/findings/loop_gpus.h"
#include "analyze/hangs/hang_evidence.h"

static void describe_last_position(struct rank_process *process, const struct summary *summary)
{
    const struct thread *thread = thread_find(&summary->model->threads, process->pid);
    const struct progress_table *table = analysis_progress(summary->analysis);

    if (thread && thread->has_exited) {
        if (thread->exit_signal)
            evidence_add(&process->final_state, "it was ended by signal %u", thread->exit_signal);
        else
            evidence_add(&process->final_state, "it has exited");
    }
    if (!thread)
        return;
    const struct thread_progress *progress = progress_of(table, thread);
    bool was_waiting = progress->wait.end_ns > progress->spin.period.end_ns;
    const struct stack *stack = was_waiting ? progress->wait.python : progress->spin.python;

    if (stack)
        evidence_add_frame(&process->final_state, "it was last seen at ", stack_site(stack));
}

/* Fills in what the process was doing as the recording ended. */
static void digest_final_state(struct rank_process *process, const struct summary *summary)
{
    vector_for_each (hang, &summary->hangs) {
        if (hang->stuck->pid != process->pid)
            continue;
        AUTO_FREE char *verdict = describe_hang(hang);

        process->is_stuck = hang->unfinished && hang_is(hang, HANG_GPU_COLLECTIVE);
        process->has_stuck_op = hang->unfinished != NULL;
        process->stuck_ns = hang->length_ns;
        if (process->is_stuck)
            process->stuck_in = hang->unfinished->collectives;
        evidence_add(&process->final_state, "%s", verdict);
        evidence_append(&process->final_state, &hang->evidence);
        return;
    }
    describe_last_position(process, summary);
}

static int compare_sequences(const void *left, const void *right)
{
    return COMPARE(((const struct exchange *)left)->sequence,
                   ((const struct exchange *)right)->sequence);
}

/* Leaves out exchanges from before the counted steps, since the first calls set up connections. */
static struct channel copy_channel(const struct channel *channel, const struct loop_summary *loop)
{
    struct channel copy = *channel;
    uint64_t from_ns = loop ? loop_summary_first_counted(loop)->period.start_ns : 0;

    memset(&copy.exchanges, 0, sizeof(copy.exchanges));
    vector_for_each (exchange, &channel->exchanges)
        if (exchange->launch_ns >= from_ns)
            vector_push(&copy.exchanges, *exchange);
    vector_sort(&copy.exchanges, compare_sequences);
    return copy;
}

/* Adds the summary's processes that call NCCL. Their strings are kept in `strings`. */
static void digest_processes(struct group_set *set, const struct summary *summary, size_t capture,
                             struct string_pool *strings)
{
    const struct model *model = summary->model;

    hash_for_each (log, analysis_collectives(summary->analysis)) {
        const struct loop_summary *loop = summary_main_loop(summary, log->key);
        const struct thread *thread = thread_find(&model->threads, log->key);
        const struct rank_record *rank = thread ? thread_rank(&model->threads, thread) : NULL;
        struct rank_process *process = allocate(1, sizeof(*process));

        *process = (struct rank_process){
            .index = set->processes.count,
            .capture = capture,
            .host = intern(strings, model->recording.settings.host),
            .pid = log->key,
            .has_rank = rank != NULL,
            .rank = rank ? rank->rank : 0,
        };
        hash_for_each (entry, log->channels)
            vector_push(&process->channels, copy_channel(&entry->channel, loop));
        if (loop)
            add_gpu_health_evidence(model, health_of_loop(model, loop), loop_summary_period(loop),
                                    HEALTH_LINKS, &process->link_health);
        digest_final_state(process, summary);
        vector_push(&set->processes, process);
    }
}

static struct cause_diagnosis *digest_cause(const struct summary *summary,
                                            const struct loop_summary *loop, enum category category)
{
    struct verdict_context run = summary_verdict_context(summary);
    struct cause_diagnosis *diagnosis = allocate(1, sizeof(*diagnosis));

    vector_for_each (own, &summary->findings)
        diagnosis->is_finding |= own->loop == loop && own->cause == category;
    /* List no steps here: the straggler finding lists those of the rank that waits. */
    diagnosis->finding = describe_cause(&run, loop, category, false);
    diagnosis->is_of_input =
        diagnosis->finding.totals->input_ns > diagnosis->finding.totals->lost_ns / 2;
    diagnosis->finding.loop = NULL;
    diagnosis->finding.totals = NULL;
    return diagnosis;
}

/* Prepares a finding for each cause now, since the analysis will be freed before the join. */
static void digest_causes(struct rank_loop *member, const struct summary *summary,
                          const struct loop_summary *loop, struct string_pool *strings)
{
    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        if (is_cause(category) && category != CATEGORY_STRAGGLER &&
            loop->by_category[category].lost_ns)
            member->diagnosis.causes[category] = digest_cause(summary, loop, category);
    line_profile_init(&member->diagnosis.compute, &loop->compute, strings);
    line_profile_trim(&member->diagnosis.compute);
}

static void digest_gpu_health(struct rank_loop *member, const struct model *model,
                              const struct loop_summary *loop)
{
    const struct gpu_health *health = loop->totals.gpu_steps ? health_of_loop(model, loop) : NULL;

    if (!health)
        return;
    struct health_means means = gpu_health_means(health, loop_summary_period(loop));

    member->diagnosis.gpu_clock_mhz = means.clock_mhz;
    member->diagnosis.is_gpu_throttled =
        means.throttles || loop->totals.categories_ns[CATEGORY_GPU_THROTTLED];
    add_gpu_health_evidence(model, health, loop_summary_period(loop), ALL_HEALTH,
                            &member->diagnosis.gpu_health);
}

static uint32_t to_microseconds(uint64_t time_ns)
{
    return (uint32_t)min_u64(time_ns / MICROSECOND, UINT32_MAX);
}

static struct rank_step digest_step(const struct step *step, int64_t number)
{
    struct rank_step digest = {
        .number = number,
        .period = step->period,
        .whole_ns = step_whole_ns(step),
        .wait_ns = step_category_ns(step, CATEGORY_COLLECTIVE),
        .message_wait_ns = step->gpu.message_wait_ns,
        .has_optimizer_step = step->has_optimizer_step,
        .nccl_ns = step->gpu.collective_ns,
        .kernels = (uint32_t)min_u64(step->gpu.kernels, UINT32_MAX),
        .kernel_us = to_microseconds(sub_sat(step->gpu.kernel_ns, step->gpu.collective_ns)),
        .has_gpu = step->has_gpu && !step->gpu.has_lost_records,
    };

    digest.is_measured = step->has_states || digest.has_gpu || digest.wait_ns;
    for (size_t category = 0; category < CATEGORY_COUNT; category++)
        digest.categories_us[category] = to_microseconds(step_category_ns(step, category));
    return digest;
}

/*
 * Whether all ranks number their steps alike: the job set the numbers, or the recording saw the
 * job's first step.
 */
static bool has_shared_numbers(const struct summary *summary, const struct loop_summary *loop)
{
    const struct start_record *settings = &summary->model->recording.settings;
    enum step_method method = loop->loop->method;

    if (method == METHOD_API || method == METHOD_IMPORTED)
        return loop->has_rising_numbers || settings->scope == SCOPE_COMMAND;
    return !is_inferred(method) && method != METHOD_IMPORTED_FETCH &&
           (settings->scope == SCOPE_COMMAND ||
            (loop->loop->thread->has_sums && !loop->loop->thread->leader->predates_attach));
}

static void add_steps(struct rank_set *set, struct rank_loop *member, const struct summary *summary,
                      const struct loop_summary *loop)
{
    const struct rank_loop *earlier = summary_joined_loop(summary, loop->loop);

    member->numbering.is_rising = loop->has_rising_numbers;
    member->numbering.is_shared =
        has_shared_numbers(summary, loop) ||
        (earlier && earlier->numbering.is_shared && loop->has_rising_numbers);
    member->numbering.is_from_api = summary->model->recording.settings.scope == SCOPE_CALLER;
    member->numbering.earlier_shift = earlier ? shift_of_numbers(earlier) : 0;
    vector_reserve(&member->steps, loop->steps.count);
    vector_for_each (step, &loop->steps)
        vector_push(&member->steps,
                    digest_step(step, loop->has_rising_numbers ? step->number
                                                               : step - loop->steps.items + 1));
    digest_causes(member, summary, loop, &set->strings);
    digest_gpu_health(member, summary->model, loop);
}

/*
 * Drops the master's address, which follows "@" in the job's name, since the first host may know
 * the master as localhost.
 */
static const char *intern_identity(struct rank_set *set, const char *job)
{
    AUTO_FREE char *without_address =
        job ? format_string("%.*s", (int)strcspn(job, "@"), job) : NULL;

    return intern(&set->strings, without_address);
}

static struct rank_loop *digest_loop(struct rank_set *set, const struct summary *summary,
                                     const struct loop_summary *loop)
{
    const struct start_record *settings = &summary->model->recording.settings;
    const struct thread *thread = loop->loop->thread, *parent = thread->leader->creator;
    const struct rank_record *rank = thread_rank(&summary->model->threads, thread);
    struct rank_loop *member = allocate(1, sizeof(*member));

    *member = (struct rank_loop){
        .index = loop->loop->index,
        .host = intern(&set->strings, settings->host),
        .title = intern(&set->strings, thread->leader->script ?: settings->title),
        .pid = thread->pid,
        .parent_pid = parent ? parent->pid : 0,
        .has_rank = rank,
        .rank = rank ? *rank : (struct rank_record){0},
        .method = loop->loop->method,
        .is_evaluation = loop->loop->is_evaluation,
        .start_ns = loop->steps.items[0].period.start_ns,
        .length_ns = loop->length_ns,
        .totals = loop->totals,
        .own.verdict = loop->verdict,
    };
    member->rank.job = intern_identity(set, member->rank.job);
    vector_for_each (finding, &summary->findings)
        if (finding->loop == loop && !member->own.finding.lost_ns)
            member->own.finding = (struct finding){.cause = finding->cause,
                                                   .lost_ns = finding->lost_ns,
                                                   .whole_ns = finding->whole_ns,
                                                   .is_rare = finding->is_rare};
    for (enum category category = 0; category < CATEGORY_STRAGGLER; category++)
        member->own.lost_ns += is_cause(category) ? loop->totals.categories_ns[category] : 0;
    if ((rank || has_seen_collectives(member)) && loop == summary_main_loop(summary, thread->pid))
        add_steps(set, member, summary, loop);
    return member;
}

void rank_set_add(struct rank_set *set, const struct summary *summary, size_t capture)
{
    size_t first_process = set->groups.processes.count;

    digest_processes(&set->groups, summary, capture, &set->strings);
    vector_for_each (loop, &summary->loops) {
        struct rank_loop *member = digest_loop(set, summary, loop);

        member->capture = capture;
        vector_push(&set->loops, member);
        for (size_t i = first_process; member->steps.count && i < set->groups.processes.count;
             i++) {
            if (set->groups.processes.items[i]->pid == member->pid) {
                member->process = set->groups.processes.items[i];
                member->process->loop = member;
            }
        }
    }
}
