// SPDX-License-Identifier: BSD-2-Clause
/* Connects the daemon's parts to the event loop, and handles its start, reloads and shutdown. */
#include "daemon/daemon.h"

#include <signal.h>

#include "base/os/timer.h"
#include "collect/proc/procfs.h"
#include "collect/sources/gpu_monitor.h"
#include "daemon/core/log.h"
#include "daemon/core/state_directory.h"
#include "daemon/runs/detailed_capture.h"
#include "daemon/runs/saved_runs.h"
#include "daemon/runs/snapshots.h"
#include "daemon/serve/servers.h"
#include "daemon/service_manager.h"
#include "privilege/privilege.h"

#define PRUNING_PERIOD_NS (3600 * SECOND)
#define MIN_RETRY_PAUSE_NS SECOND
#define MAX_RETRY_PAUSE_NS (60 * SECOND)
#define PAUSED_POLL_NS SECOND /* how often to check whether the monitor may start again */
/*
 * GPUs are polled for this long after the last job has ended, since a GPU error that killed the job
 * may be reported late.
 */
#define GPU_LINGER_NS (60 * SECOND)
#define SHUTDOWN_TIMEOUT_NS (8 * SECOND) /* Docker sends SIGKILL after 10 s */

static const int signal_numbers[] = {SIGHUP, SIGTERM, SIGINT};

struct daemon {
    settings_loader *load_settings;
    void *load_context;
    struct daemon_settings settings;
    struct event_base *base;
    struct event *signals[ARRAY_LENGTH(signal_numbers)];
    struct event *retry_timer; /* pending while the monitor is stopped */
    struct event *pruning_timer;
    struct children *children;
    struct metrics *metrics;
    struct state_lock lock;
    struct monitor *monitor;
    struct budget budget;
    struct training_processes processes;
    struct gpu_monitor gpu_monitor;
    uint64_t last_job_seen_ns;
    struct detailed_capture *detailed_capture;
    struct snapshots snapshots;
    struct control *control;
    struct servers servers;
    /* The monitor has started at least once. A failure before its first start ends the daemon. */
    bool is_ready;
    bool is_stopping;
    uint64_t monitor_started_ns; /* when the monitor last started; 0 after it has failed */
    uint64_t retry_pause_ns;     /* the pause before a restart; it doubles with repeated failures */
    struct error *failure;       /* why the monitor's first start failed */
};

static void prune(evutil_socket_t fd, short what, void *context)
{
    struct daemon *daemon = context;
    const struct storage_settings *storage = &daemon->settings.storage;

    /*
     * Do not prune during a detailed capture, which may be writing a run. on_capture_idle prunes
     * when the capture ends.
     */
    if (detailed_capture_is_idle(daemon->detailed_capture))
        metrics_daemon_stats(daemon->metrics)->runs_bytes = saved_runs_prune(storage);
    timer_set(daemon->pruning_timer, min_u64(PRUNING_PERIOD_NS, storage->runs_ns / 2));
}

static void on_capture_idle(void *context)
{
    struct daemon *daemon = context;

    prune(-1, 0, daemon);
    if (daemon->is_stopping)
        event_base_loopbreak(daemon->base);
}

/*
 * Call when the monitor has stopped. Forgets the jobs, saves the capture and the snapshots that
 * were waiting for more history, and schedules a restart.
 */
static void continue_without_monitor(struct daemon *daemon, uint64_t retry_pause_ns)
{
    step_feed_clear(&daemon->processes.feed);
    training_processes_update(&daemon->processes, monotonic_ns());
    detailed_capture_update(daemon->detailed_capture, UINT64_MAX);
    snapshots_update(&daemon->snapshots, UINT64_MAX);
    timer_set(daemon->retry_timer, retry_pause_ns);
}

static void update_budget(struct daemon *daemon)
{
    static const char *const consequences[] = {
        [BACKOFF_URGENT_ONLY] = "it makes detailed captures only for slow steps and hangs",
        [BACKOFF_NO_CAPTURES] = "it makes no detailed captures",
        [BACKOFF_MONITOR_PAUSED] = "it has stopped the monitor for some minutes",
    };
    struct daemon_stats *stats = metrics_daemon_stats(daemon->metrics);
    enum backoff_level before = daemon->budget.backoff;
    double share = daemon->settings.policy.budget;

    stats->budget = share * (double)sysconf(_SC_NPROCESSORS_ONLN);
    stats->own_cpu_ns = max_u64(stats->own_cpu_ns, clock_ns(CLOCK_PROCESS_CPUTIME_ID) +
                                                       children_cpu_ns(daemon->children));
    budget_update(&daemon->budget, stats->budget, monotonic_ns(),
                  stats->own_cpu_ns + stats->probe_cpu_ns);
    enum backoff_level backoff = daemon->budget.backoff;

    stats->is_backing_off = backoff != BACKOFF_NONE;
    stats->is_paused = backoff == BACKOFF_MONITOR_PAUSED;
    if (backoff != before && backoff == BACKOFF_NONE)
        log_line(LOG_NOTICE, "the daemon is within its budget again");
    else if (backoff != before)
        log_line(LOG_WARNING,
                 "backing off: the daemon is over its budget of %g%% of the host's CPUs, so %s "
                 "(raise budget in [policy], or set a longer `every`)",
                 100 * share, consequences[backoff]);
}

/*
 * Reads the GPUs' health, but only while there are jobs: a GPU cannot be reset or repartitioned
 * while NVML has it open.
 */
static void poll_gpus(struct daemon *daemon)
{
    struct record record;

    if (daemon->processes.all.count) {
        daemon->last_job_seen_ns = monotonic_ns();
        gpu_monitor_start(&daemon->gpu_monitor);
    } else if (monotonic_ns() - daemon->last_job_seen_ns > GPU_LINGER_NS) {
        gpu_monitor_stop(&daemon->gpu_monitor);
    }
    while (gpu_monitor_next(&daemon->gpu_monitor, &record))
        metrics_add_gpu_reading(daemon->metrics, &record.gpu_health);
}

static void on_record(void *context, const struct record *record)
{
    struct daemon *daemon = context;

    step_feed_push(&daemon->processes.feed, record);
}

static void on_batch(void *context, uint64_t now_ns)
{
    struct daemon *daemon = context;

    metrics_daemon_stats(daemon->metrics)->monitor_last_batch_ns = monotonic_ns();
    state_lock_renew(&daemon->lock);
    update_budget(daemon);
    training_processes_update(&daemon->processes, now_ns);
    poll_gpus(daemon);
    detailed_capture_update(daemon->detailed_capture, now_ns);
    snapshots_update(&daemon->snapshots, now_ns);
    struct training_process *process = training_processes_most_urgent(&daemon->processes);

    if (daemon->budget.backoff == BACKOFF_MONITOR_PAUSED) {
        monitor_stop(daemon->monitor);
        continue_without_monitor(daemon, PAUSED_POLL_NS);
    } else if (process && detailed_capture_is_idle(daemon->detailed_capture) &&
               !daemon->is_stopping) {
        detailed_capture_begin(daemon->detailed_capture, process);
    }
}

static void on_monitor_begin(void *context)
{
    struct daemon *daemon = context;

    daemon->monitor_started_ns = monotonic_ns();
    log_line(LOG_INFO, "watching this host; runs go to %s/runs",
             daemon->settings.storage.directory);
    if (!daemon->is_ready)
        service_manager_notify("READY=1");
    daemon->is_ready = true;
}

static void on_monitor_failure(void *context, struct error *error)
{
    struct daemon *daemon = context;
    bool was_stable = daemon->monitor_started_ns &&
                      monotonic_ns() > daemon->monitor_started_ns + MAX_RETRY_PAUSE_NS;

    if (!daemon->is_ready) {
        daemon->failure = error;
        event_base_loopbreak(daemon->base);
        return;
    }
    daemon->monitor_started_ns = 0;
    if (was_stable || !daemon->retry_pause_ns)
        daemon->retry_pause_ns = MIN_RETRY_PAUSE_NS;
    else
        daemon->retry_pause_ns = min_u64(2 * daemon->retry_pause_ns, MAX_RETRY_PAUSE_NS);
    log_error(LOG_ERR, error_context(error, "the monitor starts again in %ju s",
                                     (uintmax_t)(daemon->retry_pause_ns / SECOND)));
    continue_without_monitor(daemon, daemon->retry_pause_ns);
}

static void retry_monitor(evutil_socket_t fd, short what, void *context)
{
    struct daemon *daemon = context;

    update_budget(daemon);
    training_processes_update(&daemon->processes, monotonic_ns());
    poll_gpus(daemon);
    /*
     * A run's history cannot span a restart of the monitor, so a detailed capture that is under way
     * must be saved before the restart.
     */
    if (daemon->budget.backoff == BACKOFF_MONITOR_PAUSED ||
        !detailed_capture_is_idle(daemon->detailed_capture)) {
        timer_set(daemon->retry_timer, PAUSED_POLL_NS);
        return;
    }
    struct error *error = monitor_start(daemon->monitor);

    if (error)
        on_monitor_failure(daemon, error);
}

/* For a path that a reload cannot change: overwrites `wanted`, and warns if it differed. */
static void keep_until_restart(const char *key, char *wanted, const char *current)
{
    if (strcmp(wanted, current) != 0)
        log_line(LOG_WARNING, "%s stays %s until the daemon is restarted", key, current);
    memcpy(wanted, current, PATH_MAX);
}

static void reload(struct daemon *daemon)
{
    struct daemon_settings settings;
    struct error *error = daemon->load_settings(daemon->load_context, &settings);

    if (!error) {
        keep_until_restart("socket", settings.control.socket, daemon->settings.control.socket);
        keep_until_restart("state_dir", settings.storage.directory,
                           daemon->settings.storage.directory);
        if (settings.hides_names != daemon->settings.hides_names)
            log_line(LOG_WARNING, "hide_names stays as it is until the daemon is restarted");
        settings.hides_names = daemon->settings.hides_names;
        daemon->settings = settings;
        control_apply_group(daemon->control);
        prune(-1, 0, daemon);
    }
    if (error)
        error = error_context(error, "the settings stay as they were");
    else
        error = servers_apply(&daemon->servers, &daemon->settings);
    metrics_daemon_stats(daemon->metrics)->is_config_stale = error != NULL;
    if (!log_error(LOG_ERR, error))
        log_line(LOG_NOTICE, "reloaded the settings");
}

static void on_signal(evutil_socket_t number, short what, void *context)
{
    struct daemon *daemon = context;

    if (number == SIGHUP) {
        reload(daemon);
    } else if (daemon->is_stopping || detailed_capture_is_idle(daemon->detailed_capture)) {
        event_base_loopbreak(daemon->base);
    } else {
        daemon->is_stopping = true;
        log_line(LOG_INFO, "saving the current detailed capture before stopping");
        detailed_capture_stop_early(daemon->detailed_capture);
        event_base_loopexit(daemon->base,
                            &(struct timeval){.tv_sec = SHUTDOWN_TIMEOUT_NS / SECOND});
    }
}

static struct error *daemon_init(struct daemon *daemon)
{
    struct daemon_settings *settings = &daemon->settings;
    struct event_base *base = daemon->base = event_base_new();
    struct monitor_observer observer = {
        .on_record = on_record,
        .on_batch = on_batch,
        .on_begin = on_monitor_begin,
        .on_failure = on_monitor_failure,
        .context = daemon,
    };

    if (!base)
        out_of_memory();
    for (size_t i = 0; i < ARRAY_LENGTH(signal_numbers); i++) {
        daemon->signals[i] = evsignal_new(base, signal_numbers[i], on_signal, daemon);
        evsignal_add(daemon->signals[i], NULL);
    }
    daemon->retry_timer = evtimer_new(base, retry_monitor, daemon);
    daemon->pruning_timer = evtimer_new(base, prune, daemon);
    daemon->children = children_create(base);
    daemon->metrics = metrics_create();
    daemon->servers =
        (struct servers){.base = base, .children = daemon->children, .metrics = daemon->metrics};
    struct error *error = daemon->load_settings(daemon->load_context, settings);

    if (!error)
        error = error_context(privilege_check(), "cannot monitor this host");
    if (!error)
        error = procfs_remount_if_needed();
    if (!error)
        error = state_lock_init(&daemon->lock, settings->storage.directory);
    if (!error)
        error = control_create(base, daemon->children, &settings->control, snapshots_add,
                               &daemon->snapshots, &daemon->control);
    if (!error)
        error = servers_apply(&daemon->servers, settings);
    if (!error)
        error = monitor_create(base, daemon->children, settings, daemon->metrics, &observer,
                               &daemon->monitor);
    if (error)
        return error;
    daemon->snapshots =
        (struct snapshots){.children = daemon->children, .monitor = daemon->monitor};
    training_processes_init(&daemon->processes, settings, &daemon->budget, daemon->metrics,
                            monitor_host_threads(daemon->monitor));
    daemon->detailed_capture =
        detailed_capture_create(base, daemon->children, settings, &daemon->processes,
                                daemon->monitor, on_capture_idle, daemon);
    prune(-1, 0, daemon);
    return monitor_start(daemon->monitor);
}

static void daemon_deinit(struct daemon *daemon)
{
    if (daemon->detailed_capture)
        detailed_capture_destroy(daemon->detailed_capture);
    gpu_monitor_stop(&daemon->gpu_monitor);
    training_processes_deinit(&daemon->processes);
    snapshots_deinit(&daemon->snapshots);
    if (daemon->monitor)
        monitor_destroy(daemon->monitor);
    servers_deinit(&daemon->servers);
    if (daemon->control)
        control_destroy(daemon->control);
    state_lock_deinit(&daemon->lock);
    metrics_destroy(daemon->metrics);
    children_destroy(daemon->children);
    event_free(daemon->pruning_timer);
    event_free(daemon->retry_timer);
    for (size_t i = 0; i < ARRAY_LENGTH(signal_numbers); i++)
        event_free(daemon->signals[i]);
    event_base_free(daemon->base);
}

struct error *daemon_run(settings_loader *load, void *context)
{
    CLEANUP(daemon_deinit)
    struct daemon daemon = {.load_settings = load, .load_context = context, .lock.fd = -1};

    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    struct error *error = daemon_init(&daemon);

    if (error)
        return error;
    event_base_dispatch(daemon.base);
    service_manager_notify("STOPPING=1");
    return daemon.failure;
}
