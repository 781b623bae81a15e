// SPDX-License-Identifier: BSD-2-Clause
#include "daemon/monitor/jobs.h"

#include "daemon/core/log.h"

static void count_stall(void *context, enum category cause, uint64_t lost_ns)
{
    const struct job_state *job = context;

    metrics_add_stall(job->metrics, cause, lost_ns);
}

static struct job_state *find_job(const struct jobs *jobs, uint32_t pid)
{
    vector_for_each (job, &jobs->all)
        if ((*job)->pid == pid && !(*job)->has_ended)
            return *job;
    return NULL;
}

static bool is_same_group(const struct job_state *job, const char *group)
{
    return job->group && group && strcmp(job->group, group) == 0;
}

bool job_is_fellow(const struct job_state *job, const struct job_state *other)
{
    return other != job && is_same_group(job, other->group) &&
           job_owners_match(&job->owner, &other->owner);
}

/* It is random, and not a hash, so that a name cannot be guessed from it. */
static char *stand_in_for(const struct jobs *jobs, const struct job_state *job)
{
    vector_for_each (other, &jobs->all)
        if (strcmp((*other)->name, job->name) == 0 &&
            job_owners_match(&(*other)->owner, &job->owner))
            return copy_string((*other)->shown_name);
    return format_string("job-%08lx", lrand48());
}

/* A process may set its rank after its first steps, or be given another. */
static void review_rank(struct jobs *jobs, struct job_state *job, const struct host_thread *leader)
{
    int64_t rank = leader->rank.pid ? (int64_t)leader->rank.rank : -1;
    const struct job_owner *owner = jobs->hides_names ? &(struct job_owner){0} : &job->owner;

    if (job->metrics && (rank < 0 || (rank == job->rank && is_same_group(job, leader->rank.job))))
        return;
    if (job->metrics)
        metrics_end_job(jobs->metrics, job->metrics);
    job->rank = rank;
    replace_string(&job->group, rank < 0 ? NULL : leader->rank.job);
    job->metrics = metrics_add_job(jobs->metrics, job->shown_name, rank, owner);
}

static struct job_state *add_job(struct jobs *jobs, const struct host_thread *leader)
{
    struct job_state *job = allocate(1, sizeof(*job));

    job->pid = leader->key;
    job->name = copy_string(leader->process.script ?: leader->name);
    job->owner = job_owner_of(job->pid);
    job->shown_name = jobs->hides_names ? stand_in_for(jobs, job) : copy_string(job->name);
    job->stall_estimator = (struct stall_estimator){count_stall, job};
    review_rank(jobs, job, leader);
    vector_push(&jobs->all, job);
    log_line(LOG_INFO, "%s (pid %u) is training", job->shown_name, job->pid);
    return job;
}

static void job_destroy(struct jobs *jobs, struct job_state *job)
{
    stall_estimator_release(&job->stall_estimator);
    stall_estimator_deinit(&job->stall_estimator);
    metrics_end_job(jobs->metrics, job->metrics);
    free(job->name);
    free(job->shown_name);
    free(job->group);
    free(job);
}

static void want(struct jobs *jobs, struct job_state *job, enum look_reason reason,
                 uint64_t since_ns)
{
    struct interest *interest = &job->interest;
    uint64_t now_ns = monotonic_ns();

    if (job->is_in_look && since_ns < job->look_middle_ns && reason != LOOK_HANG)
        return; /* that look will show it */
    if (!policy_want(interest, reason, since_ns, now_ns))
        metrics_figures(jobs->metrics)->skipped_looks[reason]++;
}

static void take_stretch(struct jobs *jobs, struct job_state *job)
{
    uint64_t baseline_ns = job->pace.norm_ns[NORM_MEAN];
    struct stretch stretch = pace_take_stretch(&job->pace, jobs->settings->slow_factor);
    bool goes_on = stretch.period.start_ns <= job->slow_ns + SECOND;

    stall_estimator_hold(&job->stall_estimator, &stretch);
    if (!stretch.is_slow)
        return;
    job->slow_ns = stretch.period.end_ns;
    if (goes_on)
        return;
    job->baseline_step_ns = baseline_ns;
    want(jobs, job, LOOK_SLOW_STEP, stretch.period.start_ns);
}

static void end_hang(struct job_state *job, uint64_t end_ns)
{
    if (!job->stall_estimator.is_hung)
        return;
    stall_estimator_extend_hang(&job->stall_estimator, end_ns);
    job->stall_estimator.is_hung = false;
    job->slow_ns = end_ns; /* the long step has been explained */
    metrics_set_hung(job->metrics, false);
}

static void take_step(void *context, const struct fed_step *step)
{
    struct jobs *jobs = context;
    const struct host_thread *leader = host_threads_find(jobs->feed.host_threads, step->pid);
    struct job_state *job = find_job(jobs, step->pid);

    if (!job && step->is_training && leader)
        job = add_job(jobs, leader);
    if (!job)
        return;
    job->interest.progress_ns = max_u64(job->interest.progress_ns, step->period.end_ns);
    end_hang(job, step->period.end_ns);
    if (!step->is_training)
        return;
    if (leader)
        review_rank(jobs, job, leader);
    job->interest.steps++;
    job->recorded_steps += step->period.start_ns >= job->recorded_from_ns;
    metrics_add_step(job->metrics, period_length(step->period) - step->gap_ns);
    metrics_add_gap(job->metrics, step->gap_ns);
    stretch_add_step(&job->pace.open, step->period, step->input_ns);
    if (pace_has_stretch(&job->pace))
        take_stretch(jobs, job);
}

static void take_end(void *context, uint32_t pid)
{
    struct jobs *jobs = context;
    struct job_state *job = find_job(jobs, pid);

    if (!job)
        return;
    take_stretch(jobs, job);
    end_hang(job, 0);
    job->has_ended = true;
    metrics_note_exit(job->metrics);
    log_line(LOG_INFO, "%s (pid %u) is no longer watched, after %ju steps", job->shown_name,
             job->pid, (uintmax_t)job->interest.steps);
}

void jobs_init(struct jobs *jobs, const struct daemon_settings *settings,
               const struct budget *budget, struct metrics *metrics,
               const struct host_threads *host_threads)
{
    *jobs = (struct jobs){
        .settings = &settings->policy,
        .budget = budget,
        .metrics = metrics,
        .hides_names = settings->hides_names,
        .feed = {host_threads, take_step, take_end, jobs},
    };
    srand48((long)clock_ns(CLOCK_REALTIME)); /* or every host would look at the same moments */
}

void jobs_deinit(struct jobs *jobs)
{
    step_feed_clear(&jobs->feed);
    vector_for_each (job, &jobs->all)
        job_destroy(jobs, *job);
    vector_deinit(&jobs->all);
}

static void review(struct jobs *jobs, struct job_state *job, uint64_t now_ns)
{
    struct interest *interest = &job->interest;
    unsigned reasons =
        job->is_in_look ? 0 : policy_review(jobs->settings, interest, &job->pace, now_ns);

    if (job->has_ended)
        reasons &= 1U << LOOK_NEW_JOB;
    for (enum look_reason reason = 0; reason < LOOK_REASONS; reason++)
        if (reasons & 1U << reason)
            want(jobs, job, reason, reason == LOOK_HANG ? interest->progress_ns : now_ns);
    if (interest->is_wanted && !budget_allows(jobs->budget, interest->reason)) {
        metrics_figures(jobs->metrics)->skipped_looks[interest->reason]++;
        policy_postpone(jobs->settings, interest, now_ns, drand48());
    }
    if (job->stall_estimator.is_hung)
        stall_estimator_extend_hang(&job->stall_estimator, now_ns);
    if (interest->is_known && !interest->is_wanted && !job->is_in_look)
        stall_estimator_release(&job->stall_estimator);
}

void jobs_review(struct jobs *jobs, uint64_t now_ns)
{
    for (size_t i = jobs->all.count; i--;) {
        struct job_state *job = jobs->all.items[i];

        review(jobs, job, now_ns);
        if (job->has_ended && !job->interest.is_wanted && !job->is_in_look) {
            job_destroy(jobs, job);
            vector_remove(&jobs->all, i, 1);
        }
    }
}

struct job_state *jobs_most_wanted(const struct jobs *jobs)
{
    struct job_state *most = NULL;

    vector_for_each (job, &jobs->all) {
        const struct interest *interest = &(*job)->interest;

        if (interest->is_wanted &&
            (!most || (COMPARE(interest->reason, most->interest.reason)
                           ?: COMPARE(most->interest.since_ns, interest->since_ns)) > 0))
            most = *job;
    }
    return most;
}

void job_begin_look(struct jobs *jobs, struct job_state *job, uint64_t now_ns)
{
    job->is_in_look = true;
    job->look_middle_ns = now_ns + jobs->settings->look_ns / 2;
    policy_note_look(jobs->settings, &job->interest, now_ns, drand48());
}

void job_end_look(struct job_state *job, const struct verdict *found, uint64_t end_ns)
{
    job->is_in_look = false;
    if (!found)
        return;
    struct verdict verdict = *found;

    verdict.is_hung &= !job->has_ended && job->interest.progress_ns < end_ns;
    if (verdict.is_hung)
        job->interest.noticed_progress_ns = job->interest.progress_ns;
    stall_estimator_learn(&job->stall_estimator, &verdict, job->interest.progress_ns);
    metrics_set_hung(job->metrics, job->stall_estimator.is_hung);
    if (verdict.word != VERDICT_NONE)
        metrics_set_verdict(job->metrics, verdict.word, verdict.lost_share);
    if (verdict.gpu_observed_ns)
        metrics_add_gpu_time(job->metrics, verdict.gpu_observed_ns, verdict.gpu_idle_ns);
}
