// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/ranks/ranks.h"

#include "analyze/ranks/communication.h"
#include "analyze/ranks/rank_jobs.h"
#include "analyze/ranks/straggler_evidence.h"
#include "analyze/ranks/stragglers.h"
#include "analyze/summary.h"

static uint32_t in_us(uint64_t time_ns)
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
        .steps_optimizer = step->steps_optimizer,
        .nccl_ns = step->gpu.collective_ns,
        .kernels = (uint32_t)min_u64(step->gpu.kernels, UINT32_MAX),
        .kernel_us = in_us(sub_sat(step->gpu.kernel_ns, step->gpu.collective_ns)),
        .has_gpu = step->has_gpu && !step->gpu.has_holes,
    };

    digest.is_measured = step->has_states || digest.has_gpu || digest.wait_ns;
    for (size_t category = 0; category < CATEGORY_COUNT; category++)
        digest.categories_us[category] = in_us(step_category_ns(step, category));
    return digest;
}

/* The job numbered them itself, or we have counted them from its first. */
static bool has_shared_numbers(const struct summary *summary, const struct loop_summary *loop)
{
    const struct start_record *settings = &summary->model->recording.settings;
    enum step_method method = loop->loop->method;

    if (method == METHOD_API || method == METHOD_IMPORTED)
        return loop->has_rising_numbers || settings->scope == SCOPE_COMMAND;
    return !is_inferred(method) && method != METHOD_IMPORTED_FETCH &&
           (settings->scope == SCOPE_COMMAND ||
            (loop->loop->thread->has_sums && !loop->loop->thread->leader->was_found));
}

/* A summary has each process's longest loop first. */
static bool is_main_loop(const struct summary *summary, const struct loop_summary *loop)
{
    for (const struct loop_summary *other = summary->loops.items; other < loop; other++)
        if (other->loop->thread->pid == loop->loop->thread->pid)
            return false;
    return true;
}

static void add_steps(struct rank_set *set, struct rank_loop *member, const struct summary *summary,
                      const struct loop_summary *loop)
{
    const struct rank_loop *earlier = summary_joined_loop(summary, loop->loop);

    member->has_rising_numbers = loop->has_rising_numbers;
    member->has_shared_numbers =
        has_shared_numbers(summary, loop) ||
        (earlier && earlier->has_shared_numbers && loop->has_rising_numbers);
    member->is_from_api = summary->model->recording.settings.scope == SCOPE_CALLER;
    member->earlier_shift = earlier ? shift_of_numbers(earlier) : 0;
    vector_reserve(&member->steps, loop->steps.count);
    vector_for_each (step, &loop->steps)
        vector_push(&member->steps,
                    digest_step(step, loop->has_rising_numbers ? step->number
                                                               : step - loop->steps.items + 1));
    note_causes(member, summary, loop, &set->strings);
    note_gpu_health(member, summary->model, loop);
}

/* The master's address follows "@". It is left out, since the first host may call itself localhost.
 */
static const char *intern_identity(struct rank_set *set, const char *job)
{
    AUTO_FREE char *shared = job ? format_string("%.*s", (int)strcspn(job, "@"), job) : NULL;

    return intern(&set->strings, shared);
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
        .verdict = loop->verdict,
    };
    member->rank.job = intern_identity(set, member->rank.job);
    vector_for_each (finding, &summary->findings)
        if (finding->loop == loop && !member->own.lost_ns)
            member->own = (struct finding){.cause = finding->cause,
                                           .lost_ns = finding->lost_ns,
                                           .whole_ns = finding->whole_ns,
                                           .is_rare = finding->is_rare};
    for (enum category category = 0; category < CATEGORY_STRAGGLER; category++)
        member->own_lost_ns += is_cause(category) ? loop->totals.categories_ns[category] : 0;
    if ((rank || has_seen_collectives(member)) && is_main_loop(summary, loop))
        add_steps(set, member, summary, loop);
    return member;
}

void rank_set_add(struct rank_set *set, const struct summary *summary, size_t capture)
{
    size_t first_process = set->groups.processes.count;

    group_set_add(&set->groups, summary, capture, &set->strings);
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

static int compare_for_report(const void *left, const void *right)
{
    const struct rank_loop *a = *(struct rank_loop *const *)left;
    const struct rank_loop *b = *(struct rank_loop *const *)right;

    return COMPARE(b->has_rank, a->has_rank)
               ?: (a->has_rank ? COMPARE(a->rank.rank, b->rank.rank) : 0)
               ?: COMPARE(a->is_evaluation, b->is_evaluation)
               ?: COMPARE(b->length_ns, a->length_ns)
               ?: COMPARE(a->capture, b->capture) ?: COMPARE(a->index, b->index);
}

static int compare_positions(const void *left, const void *right)
{
    return COMPARE((*(struct rank_loop *const *)left)->position,
                   (*(struct rank_loop *const *)right)->position);
}

static int compare_largest_first(const void *left, const void *right)
{
    const struct rank_job *a = *(struct rank_job *const *)left;
    const struct rank_job *b = *(struct rank_job *const *)right;

    return COMPARE(b->ranks.count, a->ranks.count)
               ?: compare_positions(a->ranks.items, b->ranks.items);
}

static void order_loops(struct rank_set *set)
{
    VECTOR(struct rank_loop *) ordered = {0};

    vector_for_each (loop, &set->loops)
        vector_push(&ordered, *loop);
    vector_sort(&ordered, compare_for_report);
    for (size_t i = 0; i < ordered.count; i++)
        ordered.items[i]->position = i;
    vector_deinit(&ordered);
    vector_for_each (job, &set->jobs)
        vector_sort(&(*job)->ranks, compare_positions);
    vector_sort(&set->jobs, compare_largest_first);
}

void rank_set_join(struct rank_set *set)
{
    group_set_match(&set->groups);
    set->absence = find_absence(&set->groups);
    gather_jobs(set);
    order_loops(set);
    vector_for_each (job, &set->jobs) {
        find_slow_link(*job);
        find_delays(*job);
        vector_for_each (loop, &(*job)->ranks)
            split_communication(*loop);
        vector_for_each (loop, &(*job)->ranks) {
            weigh_delays(*loop);
            explain_communication(*loop);
        }
        vector_for_each (loop, &(*job)->ranks)
            if ((*loop)->straggler.lost_ns)
                explain_straggler(*loop, &set->groups);
    }
    warn_of_jobs(set);
}

static void rank_loop_destroy(struct rank_loop *loop)
{
    for (size_t category = 0; category < CATEGORY_COUNT; category++) {
        if (!loop->notes[category])
            continue;
        finding_deinit(&loop->notes[category]->finding);
        free(loop->notes[category]);
    }
    finding_deinit(&loop->straggler);
    finding_deinit(&loop->communication);
    evidence_deinit(&loop->gpu_health);
    line_profile_deinit(&loop->compute);
    vector_deinit(&loop->steps);
    vector_deinit(&loop->delays);
    free(loop);
}

void rank_set_deinit(struct rank_set *set)
{
    vector_for_each (loop, &set->loops)
        rank_loop_destroy(*loop);
    vector_for_each (job, &set->jobs) {
        vector_deinit(&(*job)->ranks);
        free(*job);
    }
    vector_for_each (warning, &set->warnings)
        free(*warning);
    absence_deinit(&set->absence);
    group_set_deinit(&set->groups);
    vector_deinit(&set->loops);
    vector_deinit(&set->jobs);
    vector_deinit(&set->warnings);
    string_pool_deinit(&set->strings);
}

const struct rank_loop *rank_set_find(const struct rank_set *set, size_t capture, size_t index)
{
    for (size_t i = vector_partition(&set->loops, loop, (*loop)->capture < capture);
         i < set->loops.count && set->loops.items[i]->capture == capture; i++)
        if (set->loops.items[i]->index == index)
            return set->loops.items[i];
    return NULL;
}

/* By their times, since the summary may have picked other steps, or have several for each. */
void apply_join(const struct rank_loop *member, struct loop_summary *loop)
{
    loop->communication = &member->communication;
    vector_for_each (joined, &member->steps) {
        struct {
            enum category category;
            uint64_t left_ns;
        } shares[] = {
            {CATEGORY_STRAGGLER, joined->straggler_ns},
            {CATEGORY_PIPELINE_BUBBLE, joined->bubble_ns},
            {CATEGORY_COMMUNICATION, joined->communication_ns},
        };

        for (size_t i = loop_summary_step_at(loop, joined->period.start_ns);
             i < loop->steps.count && loop->steps.items[i].period.start_ns < joined->period.end_ns;
             i++)
            for (size_t j = 0; j < ARRAY_LENGTH(shares); j++)
                shares[j].left_ns -=
                    loop_summary_move(loop, &loop->steps.items[i], CATEGORY_COLLECTIVE,
                                      shares[j].category, shares[j].left_ns);
    }
}

enum verdict_word job_verdict(const struct rank_job *job)
{
    enum verdict_word worst = VERDICT_OK;

    vector_for_each (each, &job->ranks) {
        const struct rank_loop *loop = *each;

        worst = max_u64(worst, loop->verdict);
        if (loop->straggler.advice)
            worst = max_u64(worst, loop->straggler.is_rare ? VERDICT_STALLS : VERDICT_SLOW);
        /* A straggler would have been missed. */
        if (!has_seen_collectives(loop))
            worst = max_u64(worst, VERDICT_UNSURE);
    }
    return worst;
}

char *name_rank(const struct rank_loop *loop)
{
    return format_string("%s %u%s%s", loop->has_rank ? "rank" : "pid",
                         loop->has_rank ? loop->rank.rank : loop->pid, loop->host ? " on " : "",
                         loop->host ?: "");
}
