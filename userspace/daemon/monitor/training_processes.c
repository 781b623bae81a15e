// SPDX-License-Identifier: BSD-2-Clause
/* Passes each process's steps to its metrics, baseline and policy. */
#include "daemon/monitor/training_processes.h"

#include "daemon/core/log.h"

static void count_stall(void *context, enum category cause, uint64_t lost_ns)
{
    const struct training_process *process = context;

    metrics_add_stall(process->metrics, cause, lost_ns);
}

static struct training_process *find_process(const struct training_processes *processes,
                                             uint32_t pid)
{
    vector_for_each (process, &processes->all)
        if ((*process)->pid == pid && !(*process)->has_ended)
            return *process;
    return NULL;
}

static bool is_same_group(const struct training_process *process, const char *group)
{
    return process->group && group && strcmp(process->group, group) == 0;
}

bool training_process_shares_job(const struct training_process *process,
                                 const struct training_process *other)
{
    return other != process && is_same_group(process, other->group) &&
           job_owners_match(&process->owner, &other->owner);
}

/*
 * Returns, as a new string, the alias that the setting hide_names shows instead of the name.
 * Processes with the same name and owner share an alias. It is random, because a hash would let the
 * name be guessed.
 */
static char *alias_for(const struct training_processes *processes,
                       const struct training_process *process)
{
    vector_for_each (other, &processes->all)
        if (strcmp((*other)->name, process->name) == 0 &&
            job_owners_match(&(*other)->owner, &process->owner))
            return copy_string((*other)->display_name);
    return format_string("job-%08lx", lrand48());
}

/*
 * Adds the process to the metrics on the first call. Later calls move it to another Prometheus
 * series if its rank or its distributed job has changed. A process may set its rank after its first
 * steps, or be given a different rank.
 */
static void update_rank(struct training_processes *processes, struct training_process *process,
                        const struct host_thread *leader)
{
    int64_t rank = leader->rank.pid ? (int64_t)leader->rank.rank : -1;
    const struct job_owner *owner =
        processes->hides_names ? &(struct job_owner){0} : &process->owner;
    bool is_unchanged = rank == process->rank && is_same_group(process, leader->rank.job);

    if (process->metrics && (rank < 0 || is_unchanged))
        return;
    if (process->metrics)
        metrics_remove_process(processes->metrics, process->metrics);
    process->rank = rank;
    replace_string(&process->group, rank < 0 ? NULL : leader->rank.job);
    process->metrics = metrics_add_process(processes->metrics, process->display_name, rank, owner);
}

static struct training_process *add_process(struct training_processes *processes,
                                            const struct host_thread *leader)
{
    struct training_process *process = allocate(1, sizeof(*process));

    process->pid = leader->key;
    process->name = copy_string(leader->process.script ?: leader->name);
    process->owner = job_owner_of(process->pid);
    process->display_name =
        processes->hides_names ? alias_for(processes, process) : copy_string(process->name);
    process->stall_estimator = (struct stall_estimator){.sink = count_stall, .context = process};
    update_rank(processes, process, leader);
    vector_push(&processes->all, process);
    log_line(LOG_INFO, "%s (pid %u) is training", process->display_name, process->pid);
    return process;
}

static void process_destroy(struct training_processes *processes, struct training_process *process)
{
    stall_estimator_flush(&process->stall_estimator);
    stall_estimator_deinit(&process->stall_estimator);
    metrics_remove_process(processes->metrics, process->metrics);
    free(process->name);
    free(process->display_name);
    free(process->group);
    free(process);
}

static void request_capture(struct training_processes *processes, struct training_process *process,
                            enum capture_reason reason, uint64_t since_ns)
{
    struct policy_state *policy_state = &process->policy_state;
    uint64_t now_ns = monotonic_ns();

    if (process->is_being_captured && since_ns < process->capture_middle_ns &&
        reason != REASON_HANG)
        return; /* the capture that is under way will show the trigger */
    if (!policy_request_capture(policy_state, reason, since_ns, now_ns))
        metrics_daemon_stats(processes->metrics)->skipped_captures[reason]++;
}

static void close_window(struct training_processes *processes, struct training_process *process)
{
    uint64_t baseline_ns = process->baseline.median_ns[BASELINE_MEAN];
    struct step_window window =
        step_baseline_close_window(&process->baseline, processes->settings->slow_factor);
    bool continues_slowdown = window.period.start_ns <= process->last_slow_ns + SECOND;

    stall_estimator_defer(&process->stall_estimator, &window);
    if (!window.is_slow)
        return;
    process->last_slow_ns = window.period.end_ns;
    /* Only the first window of a slowdown triggers a capture. */
    if (continues_slowdown)
        return;
    process->baseline_step_ns = baseline_ns;
    request_capture(processes, process, REASON_SLOW_STEP, window.period.start_ns);
}

static void end_hang(struct training_process *process, uint64_t end_ns)
{
    if (!process->stall_estimator.is_hung)
        return;
    stall_estimator_extend_hang(&process->stall_estimator, end_ns);
    process->stall_estimator.is_hung = false;
    /* The hang explains this long step, so the step must not trigger another capture. */
    process->last_slow_ns = end_ns;
    metrics_set_hung(process->metrics, false);
}

static void on_step(void *context, const struct feed_step *step)
{
    struct training_processes *processes = context;
    const struct host_thread *leader = host_threads_find(processes->feed.host_threads, step->pid);
    struct training_process *process = find_process(processes, step->pid);

    if (!process && step->is_training && leader)
        process = add_process(processes, leader);
    if (!process)
        return;
    process->policy_state.progress_ns =
        max_u64(process->policy_state.progress_ns, step->period.end_ns);
    end_hang(process, step->period.end_ns);
    if (!step->is_training)
        return;
    if (leader)
        update_rank(processes, process, leader);
    process->policy_state.steps++;
    if (step->period.start_ns >= process->recorded_from_ns)
        process->recorded_steps++;
    metrics_add_step(process->metrics, period_length(step->period) - step->gap_ns);
    metrics_add_gap(process->metrics, step->gap_ns);
    step_window_add_step(&process->baseline.open, step->period, step->input_ns);
    if (step_baseline_window_is_full(&process->baseline))
        close_window(processes, process);
}

static void on_process_end(void *context, uint32_t pid)
{
    struct training_processes *processes = context;
    struct training_process *process = find_process(processes, pid);

    if (!process)
        return;
    close_window(processes, process);
    end_hang(process, 0);
    process->has_ended = true;
    metrics_set_exited(process->metrics);
    log_line(LOG_INFO, "%s (pid %u) is no longer monitored, after %ju steps", process->display_name,
             process->pid, (uintmax_t)process->policy_state.steps);
}

void training_processes_init(struct training_processes *processes,
                             const struct daemon_settings *settings, const struct budget *budget,
                             struct metrics *metrics, const struct host_threads *host_threads)
{
    *processes = (struct training_processes){
        .settings = &settings->policy,
        .budget = budget,
        .metrics = metrics,
        .hides_names = settings->hides_names,
        .feed = {.host_threads = host_threads,
                 .on_step = on_step,
                 .on_end = on_process_end,
                 .context = processes},
    };
    /*
     * Seed the schedule's jitter, or every host would make its scheduled captures at the same
     * moments.
     */
    srand48((long)clock_ns(CLOCK_REALTIME));
}

void training_processes_deinit(struct training_processes *processes)
{
    step_feed_clear(&processes->feed);
    vector_for_each (process, &processes->all)
        process_destroy(processes, *process);
    vector_deinit(&processes->all);
}

static void apply_policy(struct training_processes *processes, struct training_process *process,
                         uint64_t now_ns)
{
    struct policy_state *policy_state = &process->policy_state;
    unsigned reasons = 0;

    if (!process->is_being_captured)
        reasons =
            policy_check_triggers(processes->settings, policy_state, &process->baseline, now_ns);
    if (process->has_ended)
        reasons &= 1U << REASON_NEW_JOB;
    for (enum capture_reason reason = 0; reason < CAPTURE_REASONS; reason++)
        if (reasons & 1U << reason)
            request_capture(processes, process, reason,
                            reason == REASON_HANG ? policy_state->progress_ns : now_ns);
    if (policy_state->has_request && !budget_allows(processes->budget, policy_state->reason)) {
        metrics_daemon_stats(processes->metrics)->skipped_captures[policy_state->reason]++;
        policy_postpone(processes->settings, policy_state, now_ns, drand48());
    }
    if (process->stall_estimator.is_hung)
        stall_estimator_extend_hang(&process->stall_estimator, now_ns);
    if (policy_state->is_established && !policy_state->has_request && !process->is_being_captured)
        stall_estimator_flush(&process->stall_estimator);
}

void training_processes_update(struct training_processes *processes, uint64_t now_ns)
{
    for (size_t i = processes->all.count; i--;) {
        struct training_process *process = processes->all.items[i];

        apply_policy(processes, process, now_ns);
        if (process->has_ended && !process->policy_state.has_request &&
            !process->is_being_captured) {
            process_destroy(processes, process);
            vector_remove(&processes->all, i, 1);
        }
    }
}

/* Compares the reasons first. For the same reason, the earlier trigger is more urgent. */
static bool is_more_urgent(const struct policy_state *a, const struct policy_state *b)
{
    if (a->reason != b->reason)
        return a->reason > b->reason;
    return a->since_ns < b->since_ns;
}

struct training_process *training_processes_most_urgent(const struct training_processes *processes)
{
    struct training_process *best = NULL;

    vector_for_each (process, &processes->all) {
        const struct policy_state *policy_state = &(*process)->policy_state;

        if (policy_state->has_request &&
            (!best || is_more_urgent(policy_state, &best->policy_state)))
            best = *process;
    }
    return best;
}

void training_process_begin_capture(struct training_processes *processes,
                                    struct training_process *process, uint64_t now_ns)
{
    process->is_being_captured = true;
    process->capture_middle_ns = now_ns + processes->settings->capture_ns / 2;
    policy_on_capture_begin(processes->settings, &process->policy_state, now_ns, drand48());
}

void training_process_end_capture(struct training_process *process,
                                  const struct process_result *found, uint64_t end_ns)
{
    process->is_being_captured = false;
    if (!found)
        return;
    struct process_result result = *found;

    if (process->has_ended || process->policy_state.progress_ns >= end_ns)
        result.is_hung = false; /* the hang is over */
    if (result.is_hung)
        process->policy_state.hang_progress_ns = process->policy_state.progress_ns;
    stall_estimator_learn(&process->stall_estimator, &result, process->policy_state.progress_ns);
    metrics_set_hung(process->metrics, process->stall_estimator.is_hung);
    if (result.verdict != VERDICT_NONE)
        metrics_set_verdict(process->metrics, result.verdict, result.lost_share);
    if (result.gpu_observed_ns)
        metrics_add_gpu_time(process->metrics, result.gpu_observed_ns, result.gpu_idle_ns);
}
