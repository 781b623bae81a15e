// SPDX-License-Identifier: BSD-2-Clause
/* Applies the daemon's policy to a long recording, to choose the periods that keep detail. */
#include "recording/detail_policy.h"

#include "model/recording.h"
#include "policy/policy.h"

/*
 * The time between scheduled windows of detail is at least the recording's age / PERIOD_DIVISOR,
 * and the policy's cooldown is at least the age / COOLDOWN_DIVISOR. A week's recording then has
 * about fifty scheduled windows instead of a thousand.
 */
#define PERIOD_DIVISOR 8
#define COOLDOWN_DIVISOR 64
#define MIN_DETAIL_STEPS 4 /* a request for detail covers at least this many steps */
#define NO_JITTER 0.5      /* the middle of the range of the policy's random number */

struct job {
    uint32_t key; /* pid */
    struct step_baseline baseline;
    struct policy_state policy_state;
    uint64_t slow_until_ns; /* the end of the latest slow step window */
    uint64_t last_step_length_ns;
    UT_hash_handle hh;
};

struct detail_policy {
    struct recording recording;
    struct policy_settings defaults;
    struct host_threads host_threads;
    struct step_feed feed;
    struct job *jobs;
    /* The state for periodic detail. All jobs share it, and it works even if there are no steps. */
    struct policy_state schedule;
    bool has_marked_steps;
    struct period request; /* see detail_policy_next_request */
    void (*on_step)(void *context, const struct feed_step *step);
    void *context;
};

static void close_step_window(struct detail_policy *policy, struct job *job)
{
    struct step_window window =
        step_baseline_close_window(&job->baseline, policy->defaults.slow_factor);

    if (!window.is_slow)
        return;
    bool begins_slowdown = window.period.start_ns > job->slow_until_ns + SECOND;

    if (begins_slowdown)
        policy_request_capture(&job->policy_state, REASON_SLOW_STEP, window.period.start_ns,
                               policy->recording.period.end_ns);
    job->slow_until_ns = window.period.end_ns;
}

static void handle_step(void *context, const struct feed_step *step)
{
    struct detail_policy *policy = context;
    struct job *job = hash_find(policy->jobs, step->pid);

    if (step->is_training)
        job = hash_ensure(policy->jobs, step->pid);
    if (!job)
        return;
    job->policy_state.progress_ns = max_u64(job->policy_state.progress_ns, step->period.end_ns);
    if (!step->is_training)
        return;
    job->policy_state.steps++;
    job->last_step_length_ns = period_length(step->period);
    policy->has_marked_steps |= !step->is_sampled;
    policy->on_step(policy->context, step);
    step_window_add_step(&job->baseline.open, step->period, step->input_ns);
    if (step_baseline_window_is_full(&job->baseline))
        close_step_window(policy, job);
}

static void handle_process_end(void *context, uint32_t pid)
{
    struct detail_policy *policy = context;
    struct job *job = hash_find(policy->jobs, pid);

    if (job)
        HASH_DEL(policy->jobs, job);
    free(job);
}

struct detail_policy *detail_policy_create(void (*on_step)(void *context, const struct feed_step *),
                                           void *context)
{
    struct detail_policy *policy = allocate(1, sizeof(*policy));

    policy->defaults = policy_default_settings();
    policy->feed = (struct step_feed){
        .host_threads = &policy->host_threads,
        .on_step = handle_step,
        .on_end = handle_process_end,
        .context = policy,
        .settings = &policy->recording.settings,
    };
    policy->on_step = on_step;
    policy->context = context;
    return policy;
}

void detail_policy_finish(struct detail_policy *policy)
{
    step_feed_clear(&policy->feed);
}

void detail_policy_destroy(struct detail_policy *policy)
{
    step_feed_clear(&policy->feed);
    host_threads_deinit(&policy->host_threads);
    recording_deinit(&policy->recording);
    free(policy);
}

static void merge_pending_request(struct detail_policy *policy,
                                  const struct policy_settings *settings,
                                  struct policy_state *policy_state, uint64_t step_ns)
{
    uint64_t now_ns = policy->recording.period.end_ns;
    struct period *request = &policy->request;

    if (!policy_state->has_request)
        return;
    /* Include the previous step, to show what a normal step looks like. */
    uint64_t from_ns = sub_sat(policy_state->since_ns, step_ns);

    request->start_ns = period_length(*request) ? min_u64(request->start_ns, from_ns) : from_ns;
    request->end_ns = max_u64(request->end_ns,
                              now_ns + max_u64(settings->capture_ns, MIN_DETAIL_STEPS * step_ns));
    policy_on_capture_begin(settings, policy_state, now_ns, NO_JITTER);
}

static void check_triggers(struct detail_policy *policy)
{
    uint64_t now_ns = policy->recording.period.end_ns, longest_step_ns = 0;
    uint64_t age_ns = period_length(policy->recording.period);
    struct policy_settings settings = policy->defaults;

    settings.period_ns = max_u64(settings.period_ns, age_ns / PERIOD_DIVISOR);
    settings.cooldown_ns = max_u64(settings.cooldown_ns, age_ns / COOLDOWN_DIVISOR);
    hash_for_each (job, policy->jobs) {
        struct policy_state *policy_state = &job->policy_state;
        uint64_t step_ns = job->baseline.median_ns[BASELINE_MEAN] ?: job->last_step_length_ns;
        unsigned reasons = policy_check_triggers(&settings, policy_state, &job->baseline, now_ns);

        /*
         * Request detail for a new job, since a long start-up may have used all the space that is
         * written before thinning begins.
         */
        if (reasons & 1U << REASON_NEW_JOB)
            policy_request_capture(policy_state, REASON_NEW_JOB, now_ns, now_ns);
        if (reasons & 1U << REASON_HANG)
            policy_request_capture(policy_state, REASON_HANG, policy_state->progress_ns, now_ns);
        merge_pending_request(policy, &settings, policy_state, step_ns);
        longest_step_ns = max_u64(longest_step_ns, step_ns);
    }
    unsigned schedule_reasons =
        policy_check_triggers(&settings, &policy->schedule, &(struct step_baseline){0}, now_ns);

    if (schedule_reasons & 1U << REASON_SCHEDULE)
        policy_request_capture(&policy->schedule, REASON_SCHEDULE, now_ns, now_ns);
    merge_pending_request(policy, &settings, &policy->schedule, longest_step_ns);
}

/*
 * Adds a thread that is not yet known. Idle threads rarely have a thread record, and without
 * probes no thread has one.
 */
static void ensure_thread(struct host_threads *host_threads, uint32_t tid, uint32_t pid,
                          uint64_t time_ns)
{
    struct record found = {
        .kind = RECORD_THREAD,
        .time_ns = time_ns,
        .thread = {.tid = tid, .pid = pid, .event = THREAD_FOUND},
    };

    if (!host_threads_find(host_threads, tid))
        host_threads_push(host_threads, &found);
}

/* Whether the record is a sampled stack. Stacks with other triggers act as a framework's marks. */
static bool is_sample(const struct record *record)
{
    return record->kind == RECORD_STACK &&
           (record->stack.trigger == TRIGGER_CPU || record->stack.trigger == TRIGGER_SYSCALL ||
            record->stack.trigger == TRIGGER_FAULT);
}

void detail_policy_push(struct detail_policy *policy, const struct record *record)
{
    recording_push(&policy->recording, record);
    host_threads_push(&policy->host_threads, record);
    if (record->kind == RECORD_MARK) {
        ensure_thread(&policy->host_threads, record->mark.pid, record->mark.pid, record->time_ns);
        ensure_thread(&policy->host_threads, record->mark.tid, record->mark.pid, record->time_ns);
    }
    /*
     * Samples are not needed once steps are marked, and would create an analyser for each worker.
     */
    if (!policy->has_marked_steps || !is_sample(record))
        step_feed_push(&policy->feed, record);
    if (record->kind == RECORD_TICK) {
        check_triggers(policy);
        host_threads_forget_ended(&policy->host_threads);
    }
}

struct period detail_policy_next_request(struct detail_policy *policy)
{
    struct period request = policy->request;

    policy->request = (struct period){0};
    return request;
}
