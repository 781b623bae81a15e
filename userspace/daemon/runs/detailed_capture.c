// SPDX-License-Identifier: BSD-2-Clause
#include "daemon/runs/detailed_capture.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/os/timer.h"
#include "base/text.h"
#include "collect/proc/cgroup_limits.h"
#include "collect/proc/procfs.h"
#include "daemon/core/collector_child.h"
#include "daemon/core/log.h"
#include "daemon/runs/saver.h"

/* A look is held in memory, then copied into its run, and that is analysed. */
#define MEMORY_PER_LOOK_BYTE 3
#define BEFORE_NS (30 * SECOND)
#define BEFORE_STEPS 10
#define LONGEST_ENDING_NS (30 * SECOND)

enum phase {
    PHASE_IDLE,
    PHASE_STARTING,
    PHASE_RECORDING,
    PHASE_STOPPING,
    PHASE_AWAITING_HISTORY,
    PHASE_SAVING,
};

struct look {
    struct event_base *base;
    struct children *children;
    const struct daemon_settings *settings;
    struct jobs *jobs;
    struct watch *watch;
    void (*on_idle)(void *context);
    void *context;
    struct event *timer;

    enum phase phase;
    enum look_reason reason;
    uint64_t length_ns;
    uint64_t max_bytes;
    bool is_of_fresh_silence;
    struct job_state *subjects[EXCERPT_MAX_PIDS];
    struct save_order order;
    struct recorder *recorder;
    int capture_fd;
};

static const char *const occasions[LOOK_REASONS] = {
    [LOOK_SCHEDULE] = "was due on the schedule",
    [LOOK_NEW_JOB] = "began training",
    [LOOK_SLOW_STEP] = "became much slower than its baseline",
    [LOOK_HANG] = "stopped making steps",
};

static bool have_subjects_ended(const struct look *look)
{
    for (size_t i = 0; i < look->order.excerpt.pid_count; i++)
        if (!look->subjects[i]->has_ended)
            return false;
    return true;
}

/* The watch tells of an exit a second late. */
static bool have_subjects_left(const struct look *look)
{
    const struct excerpt *excerpt = &look->order.excerpt;
    struct process_status status;

    for (size_t i = 0; i < excerpt->pid_count; i++)
        if (process_read_status(excerpt->pids[i], &status) && !status.has_ended)
            return false;
    return true;
}

static void stop_recording(evutil_socket_t fd, short what, void *context)
{
    struct look *look = context;

    evtimer_del(look->timer);
    look->phase = PHASE_STOPPING;
    recorder_stop(look->recorder, have_subjects_ended(look));
}

static void on_begin(void *context, const char *notice)
{
    struct look *look = context;

    look->phase = PHASE_RECORDING;
    look->subjects[0]->recorded_from_ns = monotonic_ns();
    look->subjects[0]->recorded_steps = 0;
    timer_set(look->timer, look->length_ns);
}

/* `outcome` is NULL if nothing was to be saved. */
static void conclude(struct look *look, const struct save_outcome *outcome)
{
    const struct excerpt *excerpt = &look->order.excerpt;

    for (size_t i = 0; i < excerpt->pid_count; i++)
        job_end_look(look->subjects[i],
                     outcome && outcome->has_verdicts ? &outcome->verdicts[i] : NULL,
                     excerpt->period.end_ns);
    close_indirect(&look->capture_fd);
    look->phase = PHASE_IDLE;
    look->on_idle(look->context);
}

static void on_saved(void *context, const struct save_outcome *outcome)
{
    struct look *look = context;
    const struct job_state *job = look->subjects[0];
    struct daemon_figures *figures = metrics_figures(look->jobs->metrics);
    AUTO_FREE char *path = saved_run_path(look->order.state_directory, look->order.run_name);

    if (outcome->failure[0])
        log_line(LOG_ERR, "cannot save the run of %s (pid %u): %s", job->shown_name, job->pid,
                 outcome->failure);
    if (outcome->headline[0])
        log_line(LOG_NOTICE, "%s (pid %u): %s%s%s", job->shown_name, job->pid, outcome->headline,
                 outcome->failure[0] ? "" : "; saved ", outcome->failure[0] ? "" : path);
    ++*(outcome->failure[0] ? &figures->failed_runs : &figures->saved_runs);
    figures->probe_cpu_ns += outcome->probe_cost_ns;
    conclude(look, outcome);
}

static void save(struct look *look)
{
    struct save_order *order = &look->order;

    /* A job that was silent for a few seconds, and then ended, was only clearing up. */
    if (look->is_of_fresh_silence && have_subjects_left(look)) {
        log_line(LOG_INFO, "%s (pid %u) was only ending", look->subjects[0]->shown_name,
                 order->excerpt.pids[0]);
        conclude(look, NULL);
        return;
    }
    look->phase = PHASE_SAVING;
    order->excerpt.job_ended = have_subjects_ended(look);
    order->segments =
        segments_seal_latest(watch_segments(look->watch), order->excerpt.period.start_ns);
    saver_start(look->children, order, look->capture_fd, on_saved, look);
}

/* Whatever went wrong, the history is still worth saving. */
static void on_end(void *context, struct error *error)
{
    struct look *look = context;

    if (look->phase == PHASE_STARTING)
        close_indirect(&look->capture_fd);
    if (error && have_subjects_left(look))
        error_destroy(take(error));
    log_error(LOG_WARNING, error_context(error, "the look at %s", look->subjects[0]->shown_name));
    evtimer_del(look->timer);
    if (look->recorder)
        recorder_destroy(take(look->recorder));
    look->order.excerpt.period.end_ns = monotonic_ns();
    look->phase = PHASE_AWAITING_HISTORY;
    if (!watch_is_started(look->watch))
        save(look);
}

static struct error *start_recording(struct look *look)
{
    const struct excerpt *excerpt = &look->order.excerpt;
    struct recorder_settings settings = {
        .request = {.level = LEVEL_NORMAL, .role = ROLE_LOOK, .max_bytes = look->max_bytes},
        .on_begin = on_begin,
        .on_end = on_end,
        .context = look,
    };
    struct scope_request *scope = &settings.request.scope;

    for (size_t i = 0; i < excerpt->pid_count; i++)
        if (!look->subjects[i]->has_ended)
            scope->pids[scope->pid_count++] = excerpt->pids[i];
    scope->kind = scope->pid_count == 1 ? SCOPE_PROCESS : SCOPE_PROCESSES;
    settings.capture_fd = look->capture_fd = memfd_create("look", MFD_CLOEXEC);
    if (look->capture_fd < 0)
        return error_system(errno, "cannot make a file in memory");
    return recorder_start(look->base, look->children, &settings, &look->recorder);
}

static void add_subject(struct look *look, struct job_state *job, uint64_t now_ns)
{
    struct excerpt *excerpt = &look->order.excerpt;

    if (excerpt->pid_count == EXCERPT_MAX_PIDS)
        return;
    look->subjects[excerpt->pid_count] = job;
    excerpt->pids[excerpt->pid_count++] = job->pid;
    job_begin_look(look->jobs, job, now_ns);
}

static void describe_occasion(const struct job_state *job, struct save_order *order)
{
    AUTO_FREE char *owner = job_owner_describe(&job->owner);
    AUTO_FREE char *text =
        format_string("%.256s (pid %u) %s.", job->name, job->pid, occasions[job->interest.reason]);
    AUTO_FREE char *whose = format_string("It belongs to %s.", owner ?: "");
    AUTO_FREE char *alias = format_string("The metrics call it %s.", job->shown_name);

    if (owner)
        text_append(&text, " ", whose);
    if (strcmp(job->name, job->shown_name) != 0)
        text_append(&text, " ", alias);
    snprintf(order->occasion, sizeof(order->occasion), "%s", text);
}

void look_begin(struct look *look, struct job_state *job)
{
    struct save_order *order = &look->order;
    enum look_reason reason = job->interest.reason;
    uint64_t now_ns = monotonic_ns();
    uint64_t step_ns = job->pace.norm_ns[NORM_MEAN];

    *order = (struct save_order){.may_judge_history = reason == LOOK_SLOW_STEP,
                                 .baseline_step_ns = job->baseline_step_ns,
                                 .hides_evidence = look->settings->hides_names || log_is_journal()};
    order->excerpt.period.start_ns =
        sub_sat(job->interest.since_ns, max_u64(BEFORE_NS, BEFORE_STEPS * step_ns));
    memcpy(order->state_directory, look->settings->storage.directory, PATH_MAX);
    snprintf(order->excerpt.title, sizeof(order->excerpt.title), "%s", job->name);
    snprintf(order->excerpt.owner, sizeof(order->excerpt.owner), "%s",
             job->owner.k8s_namespace[0] ? job->owner.k8s_namespace : job->owner.user);
    describe_occasion(job, order);
    saved_run_name(reason, job->pid, order->run_name);
    log_line(LOG_INFO, "%s (pid %u) %s: looking closer", job->shown_name, job->pid,
             occasions[reason]);
    metrics_figures(look->jobs->metrics)->looks[reason]++;

    add_subject(look, job, now_ns);
    vector_for_each (other, &look->jobs->all)
        if (job_is_fellow(job, *other))
            add_subject(look, *other, now_ns);
    look->reason = reason;
    look->length_ns = policy_look_ns(&look->settings->policy, reason, step_ns);
    look->max_bytes =
        min_u64(look->settings->policy.look_bytes,
                max_u64(memory_headroom_bytes() / MEMORY_PER_LOOK_BYTE, CAPTURE_LEAST_LIMIT_BYTES));
    look->is_of_fresh_silence =
        reason == LOOK_HANG && now_ns < job->interest.since_ns + LONGEST_ENDING_NS;
    look->phase = PHASE_STARTING;
    struct error *error = have_subjects_ended(look) ? NULL : start_recording(look);

    if (!look->recorder)
        on_end(look, error);
}

static bool has_seen_enough(const struct look *look)
{
    struct stat capture;

    return look->phase == PHASE_RECORDING && fstat(look->capture_fd, &capture) == 0 &&
           policy_has_seen_enough(look->reason, look->subjects[0]->recorded_steps,
                                  (uint64_t)capture.st_size, look->max_bytes);
}

void look_review(struct look *look, uint64_t now_ns)
{
    if (look->phase == PHASE_AWAITING_HISTORY && now_ns >= look->order.excerpt.period.end_ns)
        save(look);
    else if (look->phase != PHASE_IDLE && (have_subjects_ended(look) || has_seen_enough(look)))
        look_hurry(look);
}

void look_hurry(struct look *look)
{
    look->length_ns = 0;
    if (look->phase == PHASE_RECORDING)
        stop_recording(-1, 0, look);
}

bool look_is_idle(const struct look *look)
{
    return look->phase == PHASE_IDLE;
}

struct look *look_create(struct event_base *base, struct children *children,
                         const struct daemon_settings *settings, struct jobs *jobs,
                         struct watch *watch, void (*on_idle)(void *context), void *context)
{
    struct look *look = allocate(1, sizeof(*look));

    *look = (struct look){base, children, settings, jobs, watch, on_idle, context};
    look->timer = evtimer_new(base, stop_recording, look);
    look->capture_fd = -1;
    return look;
}

void look_destroy(struct look *look)
{
    if (look->recorder)
        recorder_destroy(look->recorder);
    event_free(look->timer);
    close_indirect(&look->capture_fd);
    free(look);
}
