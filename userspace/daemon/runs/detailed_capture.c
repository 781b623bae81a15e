// SPDX-License-Identifier: BSD-2-Clause
/* Takes a detailed capture through its stages (enum phase), from the trigger to the saved run. */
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

/* A capture is held in memory three times: as recorded, as its run's excerpt, and as analysed. */
#define COPIES_IN_MEMORY 3
/* A run begins this long, or this many steps, before its trigger, whichever is longer. */
#define LEAD_NS (30 * SECOND)
#define LEAD_STEPS 10
/* A job may take this long to exit after its last step. */
#define MAX_EXIT_NS (30 * SECOND)

enum phase {
    PHASE_IDLE,
    PHASE_STARTING,
    PHASE_RECORDING,
    PHASE_STOPPING,
    PHASE_AWAITING_HISTORY, /* the history has not yet reached the end of the recording */
    PHASE_SAVING,
};

struct detailed_capture {
    struct event_base *base;
    struct children *children;
    const struct daemon_settings *settings;
    struct training_processes *processes;
    struct monitor *monitor;
    void (*on_idle)(void *context);
    void *context;
    struct event *timer;

    enum phase phase;
    enum capture_reason reason;
    uint64_t length_ns; /* how long to record */
    uint64_t max_bytes;
    /* The trigger is a hang so recent that the job may only be exiting. */
    bool may_be_exiting;
    /*
     * The first target is the process that triggered the capture. The rest are the other ranks of
     * its job.
     */
    struct training_process *targets[EXCERPT_MAX_PIDS];
    struct save_request request;
    struct collector_child *collector;
    int capture_fd;
};

static const char *const reason_phrases[CAPTURE_REASONS] = {
    [REASON_SCHEDULE] = "was due on the schedule",
    [REASON_NEW_JOB] = "began training",
    [REASON_SLOW_STEP] = "became much slower than its baseline",
    [REASON_HANG] = "stopped making steps",
};

static bool monitor_saw_targets_end(const struct detailed_capture *capture)
{
    for (size_t i = 0; i < capture->request.excerpt.pid_count; i++)
        if (!capture->targets[i]->has_ended)
            return false;
    return true;
}

/* Asks /proc, because the monitor reports an exit a second late. */
static bool are_targets_gone_from_proc(const struct detailed_capture *capture)
{
    const struct excerpt *excerpt = &capture->request.excerpt;
    struct process_status status;

    for (size_t i = 0; i < excerpt->pid_count; i++)
        if (process_read_status(excerpt->pids[i], &status) && !status.has_ended)
            return false;
    return true;
}

static void stop_recording(evutil_socket_t fd, short what, void *context)
{
    struct detailed_capture *capture = context;

    evtimer_del(capture->timer);
    capture->phase = PHASE_STOPPING;
    collector_child_stop(capture->collector, monitor_saw_targets_end(capture));
}

static void on_begin(void *context, const char *notice)
{
    struct detailed_capture *capture = context;

    capture->phase = PHASE_RECORDING;
    capture->targets[0]->recorded_from_ns = monotonic_ns();
    capture->targets[0]->recorded_steps = 0;
    timer_set(capture->timer, capture->length_ns);
}

/*
 * Gives each target its result, and makes the capture idle. `outcome` is NULL if there was nothing
 * to save.
 */
static void finish(struct detailed_capture *capture, const struct save_result *outcome)
{
    const struct excerpt *excerpt = &capture->request.excerpt;

    for (size_t i = 0; i < excerpt->pid_count; i++)
        training_process_end_capture(capture->targets[i],
                                     outcome && outcome->has_results ? &outcome->results[i] : NULL,
                                     excerpt->period.end_ns);
    close_indirect(&capture->capture_fd);
    capture->phase = PHASE_IDLE;
    capture->on_idle(capture->context);
}

static void on_saved(void *context, const struct save_result *outcome)
{
    struct detailed_capture *capture = context;
    const struct training_process *process = capture->targets[0];
    struct daemon_stats *stats = metrics_daemon_stats(capture->processes->metrics);
    AUTO_FREE char *path =
        saved_run_path(capture->request.state_directory, capture->request.run_name);

    if (outcome->failure[0])
        log_line(LOG_ERR, "cannot save the run of %s (pid %u): %s", process->display_name,
                 process->pid, outcome->failure);
    if (outcome->headline[0])
        log_line(LOG_NOTICE, "%s (pid %u): %s%s%s", process->display_name, process->pid,
                 outcome->headline, outcome->failure[0] ? "" : "; saved ",
                 outcome->failure[0] ? "" : path);
    if (outcome->failure[0])
        stats->failed_runs++;
    else
        stats->saved_runs++;
    stats->probe_cpu_ns += outcome->probe_cost_ns;
    finish(capture, outcome);
}

static void save(struct detailed_capture *capture)
{
    struct save_request *request = &capture->request;

    /* A job that made no step for a few seconds and then exited was shutting down, not hung. */
    if (capture->may_be_exiting && are_targets_gone_from_proc(capture)) {
        log_line(LOG_INFO, "%s (pid %u) was exiting, not hung", capture->targets[0]->display_name,
                 request->excerpt.pids[0]);
        finish(capture, NULL);
        return;
    }
    capture->phase = PHASE_SAVING;
    request->excerpt.job_ended = monitor_saw_targets_end(capture);
    request->history = history_files_seal_series(monitor_history(capture->monitor),
                                                 request->excerpt.period.start_ns);
    saver_start(capture->children, request, capture->capture_fd, on_saved, capture);
}

/*
 * The collector has ended, or was never started. Even if it failed, the run is saved, from the
 * history alone if need be.
 */
static void on_end(void *context, struct error *error)
{
    struct detailed_capture *capture = context;

    if (capture->phase == PHASE_STARTING)
        close_indirect(&capture->capture_fd);
    if (error && are_targets_gone_from_proc(capture))
        error_destroy(take(error));
    log_error(LOG_WARNING, error_context(error, "the detailed capture of %s",
                                         capture->targets[0]->display_name));
    evtimer_del(capture->timer);
    if (capture->collector)
        collector_child_destroy(take(capture->collector));
    capture->request.excerpt.period.end_ns = monotonic_ns();
    capture->phase = PHASE_AWAITING_HISTORY;
    if (!monitor_is_started(capture->monitor))
        save(capture);
}

static struct error *start_recording(struct detailed_capture *capture)
{
    const struct excerpt *excerpt = &capture->request.excerpt;
    struct collector_child_settings settings = {
        .request = {.level = LEVEL_NORMAL,
                    .role = ROLE_DETAILED_CAPTURE,
                    .max_bytes = capture->max_bytes},
        .on_begin = on_begin,
        .on_end = on_end,
        .context = capture,
    };
    struct scope_request *scope = &settings.request.scope;

    for (size_t i = 0; i < excerpt->pid_count; i++)
        if (!capture->targets[i]->has_ended)
            scope->pids[scope->pid_count++] = excerpt->pids[i];
    scope->kind = scope->pid_count == 1 ? SCOPE_PROCESS : SCOPE_PROCESSES;
    settings.capture_fd = capture->capture_fd = memfd_create("look", MFD_CLOEXEC);
    if (capture->capture_fd < 0)
        return error_system(errno, "cannot make a file in memory");
    return collector_child_start(capture->base, capture->children, &settings, &capture->collector);
}

static void add_target(struct detailed_capture *capture, struct training_process *process,
                       uint64_t now_ns)
{
    struct excerpt *excerpt = &capture->request.excerpt;

    if (excerpt->pid_count == EXCERPT_MAX_PIDS)
        return;
    capture->targets[excerpt->pid_count] = process;
    excerpt->pids[excerpt->pid_count++] = process->pid;
    training_process_begin_capture(capture->processes, process, now_ns);
}

static void describe_reason(const struct training_process *process, struct save_request *request)
{
    AUTO_FREE char *owner = job_owner_describe(&process->owner);
    AUTO_FREE char *text = format_string("%.256s (pid %u) %s.", process->name, process->pid,
                                         reason_phrases[process->policy_state.reason]);
    AUTO_FREE char *ownership = format_string("It belongs to %s.", owner ?: "");
    AUTO_FREE char *alias = format_string("The metrics call it %s.", process->display_name);

    if (owner)
        text_append(&text, " ", ownership);
    if (strcmp(process->name, process->display_name) != 0)
        text_append(&text, " ", alias);
    snprintf(request->reason_text, sizeof(request->reason_text), "%s", text);
}

void detailed_capture_begin(struct detailed_capture *capture, struct training_process *process)
{
    struct save_request *request = &capture->request;
    enum capture_reason reason = process->policy_state.reason;
    uint64_t now_ns = monotonic_ns();
    uint64_t step_ns = process->baseline.median_ns[BASELINE_MEAN];

    *request =
        (struct save_request){.may_include_history_steps = reason == REASON_SLOW_STEP,
                              .baseline_step_ns = process->baseline_step_ns,
                              .hides_evidence = capture->settings->hides_names || log_is_journal()};
    request->excerpt.period.start_ns =
        sub_sat(process->policy_state.since_ns, max_u64(LEAD_NS, LEAD_STEPS * step_ns));
    memcpy(request->state_directory, capture->settings->storage.directory, PATH_MAX);
    snprintf(request->excerpt.title, sizeof(request->excerpt.title), "%s", process->name);
    snprintf(request->excerpt.owner, sizeof(request->excerpt.owner), "%s",
             process->owner.k8s_namespace[0] ? process->owner.k8s_namespace : process->owner.user);
    describe_reason(process, request);
    saved_run_name(reason, process->pid, request->run_name);
    log_line(LOG_INFO, "%s (pid %u) %s: looking closer", process->display_name, process->pid,
             reason_phrases[reason]);
    metrics_daemon_stats(capture->processes->metrics)->captures[reason]++;

    add_target(capture, process, now_ns);
    vector_for_each (other, &capture->processes->all)
        if (training_process_shares_job(process, *other))
            add_target(capture, *other, now_ns);
    capture->reason = reason;
    capture->length_ns = policy_capture_length_ns(&capture->settings->policy, reason, step_ns);
    capture->max_bytes =
        min_u64(capture->settings->policy.max_capture_bytes,
                max_u64(memory_headroom_bytes() / COPIES_IN_MEMORY, CAPTURE_MIN_LIMIT_BYTES));
    capture->may_be_exiting =
        reason == REASON_HANG && now_ns < process->policy_state.since_ns + MAX_EXIT_NS;
    capture->phase = PHASE_STARTING;
    struct error *error = monitor_saw_targets_end(capture) ? NULL : start_recording(capture);

    if (!capture->collector)
        on_end(capture, error);
}

static bool is_large_enough(const struct detailed_capture *capture)
{
    struct stat file;

    return capture->phase == PHASE_RECORDING && fstat(capture->capture_fd, &file) == 0 &&
           policy_should_stop_early(capture->reason, capture->targets[0]->recorded_steps,
                                    (uint64_t)file.st_size, capture->max_bytes);
}

void detailed_capture_update(struct detailed_capture *capture, uint64_t now_ns)
{
    if (capture->phase == PHASE_AWAITING_HISTORY &&
        now_ns >= capture->request.excerpt.period.end_ns)
        save(capture);
    else if (capture->phase != PHASE_IDLE &&
             (monitor_saw_targets_end(capture) || is_large_enough(capture)))
        detailed_capture_stop_early(capture);
}

void detailed_capture_stop_early(struct detailed_capture *capture)
{
    capture->length_ns = 0;
    if (capture->phase == PHASE_RECORDING)
        stop_recording(-1, 0, capture);
}

bool detailed_capture_is_idle(const struct detailed_capture *capture)
{
    return capture->phase == PHASE_IDLE;
}

struct detailed_capture *detailed_capture_create(struct event_base *base, struct children *children,
                                                 const struct daemon_settings *settings,
                                                 struct training_processes *processes,
                                                 struct monitor *monitor,
                                                 void (*on_idle)(void *context), void *context)
{
    struct detailed_capture *capture = allocate(1, sizeof(*capture));

    *capture = (struct detailed_capture){.base = base,
                                         .children = children,
                                         .settings = settings,
                                         .processes = processes,
                                         .monitor = monitor,
                                         .on_idle = on_idle,
                                         .context = context};
    capture->timer = evtimer_new(base, stop_recording, capture);
    capture->capture_fd = -1;
    return capture;
}

void detailed_capture_destroy(struct detailed_capture *capture)
{
    if (capture->collector)
        collector_child_destroy(capture->collector);
    event_free(capture->timer);
    close_indirect(&capture->capture_fd);
    free(capture);
}
