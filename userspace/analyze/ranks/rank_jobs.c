// SPDX-License-Identifier: BSD-2-Clause
/* Assigns loops to jobs, by their launcher's identity, their collectives and their step times. */
#include "analyze/ranks/rank_jobs.h"

#include "analyze/ranks/step_pairing.h"
#include "base/text.h"

#define MAX_LISTED_RANGES 6
#define MAX_WARNED_JOBS 3
#define NOTABLE_WAIT_DIVISOR 8 /* warn if unexplained waits take 1/8 of the step time */

static bool are_siblings(const struct rank_loop *a, const struct rank_loop *b)
{
    return a->capture == b->capture && a->parent_pid && a->parent_pid == b->parent_pid;
}

static bool have_same_identity(const struct rank_loop *a, const struct rank_loop *b)
{
    return a->rank.job == b->rank.job && a->rank.world_size == b->rank.world_size;
}

static struct period span_of(const struct rank_loop *loop)
{
    return (struct period){.start_ns = loop->steps.items[0].period.start_ns,
                           .end_ns = vector_last(&loop->steps)->period.end_ns};
}

/*
 * Whether the process only inherited its rank number through the environment. That happens when
 * srun starts one task on a host and the task spawns the ranks, and when a rank starts a child
 * process.
 */
static bool has_inherited_rank(const struct rank_set *set, const struct rank_loop *loop)
{
    vector_for_each (item, &set->loops) {
        const struct rank_loop *other = *item;

        bool is_other_process = other->capture == loop->capture && other->pid != loop->pid;
        bool has_same_rank = other->has_rank && have_same_identity(other, loop) &&
                             other->rank.rank == loop->rank.rank;

        if (!is_other_process || !has_same_rank || !other->steps.count)
            continue;
        if (other->pid == loop->parent_pid)
            return true;
        if (are_siblings(other, loop) && period_overlap(span_of(other), span_of(loop)))
            return true;
    }
    return false;
}

static void drop_inherited_ranks(struct rank_set *set)
{
    VECTOR(const struct rank_loop *) inheritors = {0};

    vector_for_each (loop, &set->loops)
        if ((*loop)->has_rank && (*loop)->steps.count && has_inherited_rank(set, *loop))
            vector_push(&inheritors, *loop);
    vector_for_each (inheritor, &inheritors)
        vector_for_each (loop, &set->loops)
            if ((*loop)->capture == (*inheritor)->capture && (*loop)->pid == (*inheritor)->pid)
                (*loop)->has_rank = false;
    vector_deinit(&inheritors);
}

/*
 * Returns the job's rank to pair `loop` with, or NULL if the loop cannot belong to the job. A rank
 * of the same capture is preferred, since it has the same clock.
 */
static const struct rank_loop *find_partner(const struct rank_job *job,
                                            const struct rank_loop *loop)
{
    const struct rank_loop *partner = job->reference;

    if (!have_same_identity(partner, loop) || partner->has_rank != loop->has_rank ||
        partner->is_evaluation != loop->is_evaluation)
        return NULL;
    vector_for_each (other, &job->ranks) {
        if (loop->has_rank && (*other)->rank.rank == loop->rank.rank)
            return NULL;
        if ((*other)->capture == loop->capture && !are_siblings(partner, loop))
            partner = *other;
    }
    return partner;
}

/*
 * Whether the two loops are of one job. Equal step rates show that only if a launcher identified
 * the rank or the job. Otherwise the step lengths must match too, or the processes must be related.
 */
static bool is_convincing(const struct rank_loop *partner, const struct rank_loop *loop,
                          struct pairing pairing)
{
    bool are_related = are_siblings(partner, loop) || partner->pid == loop->parent_pid ||
                       partner->parent_pid == loop->pid;

    return pairing.keeps_pace &&
           (loop->has_rank || loop->rank.job || pairing.lengths_match || are_related);
}

static void renumber(struct rank_loop *loop, int64_t shift)
{
    loop->numbering.shift = add_saturating(loop->numbering.shift, shift);
    vector_for_each (step, &loop->steps)
        step->number = add_saturating(step->number, shift);
}

/*
 * Assigns the loop to the job whose step times match best, or to a new job. The identity (the
 * launcher's job name and world size) is not enough, since two runs of a job share it.
 */
static void join_best_match(struct rank_set *set, struct rank_loop *loop)
{
    struct pairing best = {.is_certain = true};

    vector_for_each (job, &set->jobs) {
        const struct rank_loop *partner = find_partner(*job, loop);
        struct pairing pairing = partner ? pair_steps(partner, loop) : (struct pairing){0};

        if (!partner || !is_convincing(partner, loop, pairing))
            continue;
        if (are_siblings(partner, loop))
            pairing.mismatch_ns = 0;
        if (!loop->job || pairing.mismatch_ns < best.mismatch_ns) {
            loop->job = *job;
            best = pairing;
        }
    }
    if (!loop->job) {
        loop->job = allocate(1, sizeof(*loop->job));
        loop->job->reference = loop;
        vector_push(&set->jobs, loop->job);
    }
    renumber(loop, best.shift);
    loop->job->has_doubtful_pairs |= !best.is_certain;
    vector_push(&loop->job->ranks, loop);
}

/*
 * Adds the loops that share a group with the job's ranks from index `first` on, transitively. Their
 * steps are paired by their collectives, since a collective is in the same step on all its ranks.
 */
static void join_by_collectives(struct rank_job *job, size_t first)
{
    for (size_t i = first; i < job->ranks.count; i++) {
        const struct rank_process *process = job->ranks.items[i]->process;

        for (size_t k = 0; process && k < process->groups.count; k++) {
            const struct group *group = process->groups.items[k];
            const struct group_member *own = group->members.items;

            while (own->process != process)
                own++;
            vector_for_each (member, &group->members) {
                struct rank_loop *loop = member->process->loop;
                int64_t shift;

                if (!loop || loop->job || !pair_by_exchanges(own, member, &shift))
                    continue;
                loop->job = job;
                renumber(loop, shift);
                vector_push(&job->ranks, loop);
            }
        }
    }
}

/*
 * Uses the numbers of a rank with numbering.is_shared, if there is one. Otherwise the rank whose
 * recording began first keeps its numbers, which count from 1.
 */
static void choose_job_numbering(struct rank_job *job)
{
    const struct rank_loop *anchor = job->reference;

    vector_for_each (loop, &job->ranks)
        if (!anchor->numbering.is_shared &&
            ((*loop)->numbering.is_shared || (*loop)->numbering.shift < anchor->numbering.shift))
            anchor = *loop;
    int64_t shift = anchor->numbering.shift == INT64_MIN ? INT64_MAX : -anchor->numbering.shift;

    vector_for_each (loop, &job->ranks) {
        renumber(*loop, shift);
        (*loop)->numbering.is_shared |= job->ranks.count > 1 && !job->has_doubtful_pairs;
    }
}

static int compare_most_steps_first(const void *left, const void *right)
{
    const struct rank_loop *a = *(struct rank_loop *const *)left;
    const struct rank_loop *b = *(struct rank_loop *const *)right;

    if (a->steps.count != b->steps.count)
        return COMPARE(b->steps.count, a->steps.count);
    if (a->capture != b->capture)
        return COMPARE(a->capture, b->capture);
    return COMPARE(a->index, b->index);
}

/*
 * Whether another rank's steps were found from its optimiser. Under tensor or pipeline parallelism
 * only some ranks fetch, and they do so once for each micro-batch.
 */
static bool has_partner_with_no_loader(const struct rank_set *set, const struct rank_loop *loop)
{
    vector_for_each (other, &set->loops)
        if ((*other)->method == METHOD_TORCH_OPTIMIZER && (*other)->steps.count &&
            have_same_identity(*other, loop))
            return true;
    return false;
}

void gather_jobs(struct rank_set *set)
{
    VECTOR(struct rank_loop *) candidates = {0};

    drop_inherited_ranks(set);
    vector_for_each (loop, &set->loops)
        if ((*loop)->steps.count && ((*loop)->has_rank || has_seen_collectives(*loop)))
            vector_push(&candidates, *loop);
    vector_for_each (loop, &candidates)
        if ((*loop)->method == METHOD_TORCH_FETCH && has_partner_with_no_loader(set, *loop))
            merge_into_optimizer_steps(*loop);
    vector_sort(&candidates, compare_most_steps_first);
    vector_for_each (loop, &candidates) {
        if ((*loop)->job)
            continue;
        join_best_match(set, *loop);
        join_by_collectives((*loop)->job, (*loop)->job->ranks.count - 1);
    }
    vector_deinit(&candidates);
    vector_for_each (job, &set->jobs)
        choose_job_numbering(*job);
}

/*
 * Returns a new string that lists the missing ranks, such as "0, 4-127", or NULL if there are none.
 */
static char *list_missing(const struct rank_job *job)
{
    uint32_t world_size = job->reference->rank.world_size;
    char *list = NULL;
    uint64_t next = 0;

    for (size_t i = 0, ranges = 0; i <= job->ranks.count && next < world_size; i++) {
        uint64_t end =
            i < job->ranks.count ? min_u64(job->ranks.items[i]->rank.rank, world_size) : world_size;
        AUTO_FREE char *range = end == next + 1
                                    ? format_string("%u", (unsigned)next)
                                    : format_string("%u-%u", (unsigned)next, (unsigned)end - 1);

        if (end > next && ranges++ <= MAX_LISTED_RANGES)
            text_append(&list, ", ", ranges > MAX_LISTED_RANGES ? "..." : range);
        next = end + 1;
    }
    return list;
}

static void warn_of_missing(struct rank_set *set, const struct rank_job *job,
                            const char *job_phrase)
{
    AUTO_FREE char *missing = job->reference->has_rank ? list_missing(job) : NULL;
    uint64_t unexplained_ns = 0, length_ns = 0;

    vector_for_each (loop, &job->ranks) {
        unexplained_ns +=
            (*loop)->totals.categories_ns[CATEGORY_COLLECTIVE] - (*loop)->waits.waited_ns;
        length_ns += (*loop)->totals.length_ns;
    }
    bool waits_long = unexplained_ns >= length_ns / NOTABLE_WAIT_DIVISOR;
    char *warning = NULL;
    AUTO_FREE char *caveat = format_string(
        "The %s of step time left in collectives may be a wait for a rank with no capture.",
        format_share(unexplained_ns, length_ns).text);

    if (missing)
        warning = format_string("Of the %s ranks%s, %s %s missing.",
                                format_count(job->reference->rank.world_size).text, job_phrase,
                                missing, strpbrk(missing, ",-") ? "are" : "is");
    if (waits_long && (missing || job->ranks.count == 1))
        text_append(&warning, " ", caveat);
    if (!warning)
        return;
    text_append(&warning, " ",
                "To join all hosts, name each one's capture: stallplane report RUN...");
    vector_push(&set->warnings, warning);
}

void warn_of_jobs(struct rank_set *set)
{
    for (size_t i = 0; i < set->jobs.count && i < MAX_WARNED_JOBS; i++) {
        const struct rank_job *job = set->jobs.items[i];
        AUTO_FREE char *first = name_rank(job->ranks.items[0]);
        AUTO_FREE char *job_phrase =
            set->jobs.count > 1 ? format_string(" in the job of %s", first) : copy_string("");

        warn_of_missing(set, job, job_phrase);
        if (job->has_doubtful_pairs)
            vector_push(
                &set->warnings,
                format_string("The ranks%s were attached to separately, and their steps are too "
                              "few or too alike to pair for certain. A rank that is late in only "
                              "some steps may be missed. Record for longer.",
                              job_phrase));
        if (!job->reference->has_rank && job->ranks.count > 1)
            vector_push(&set->warnings,
                        format_string("The ranks%s are named by their pids, because no launcher "
                                      "such as torchrun gave each a rank number.",
                                      job_phrase));
    }
}
