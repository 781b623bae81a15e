// SPDX-License-Identifier: BSD-2-Clause
/* The collector's start-up, its main loop, and the callbacks that connect its data sources. */
#include "collect/collector.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/os/local_socket.h"
#include "base/os/spawn.h"
#include "base/text.h"
#include "capture/run_directory.h"
#include "collect/agent_activator.h"
#include "collect/broker.h"
#include "collect/ipc/broker_client.h"
#include "collect/kernel/kernel_source.h"
#include "collect/probes/probes.h"
#include "collect/proc/cgroup_limits.h"
#include "collect/request_check.h"
#include "collect/sampler/sampler.h"
#include "collect/sampler/sampler_access.h"
#include "collect/sources/gpu_monitor.h"
#include "collect/sources/memory_source.h"
#include "privilege/privilege.h"

/*
 * A wake-up costs more than reading a few events, so the pause between drains is longer when events
 * are rare.
 */
#define QUIET_PAUSE_MS 40
#define BUSY_PAUSE_MS 10
#define URGENT_PAUSE_MS 1       /* the shortest pause; see kernel_source_urgent_fd */
#define BUSY_NS_PER_EVENT 40000 /* use BUSY_PAUSE_MS if the mean gap between events is shorter */

/* The shortest pause for the sampler, which also drains at each sweep. */
#define SAMPLING_PAUSE_MS 20
#define CONTROL_FD 3
#define KEPT_HEAP_BYTES (16 << 20) /* see keep_freed_memory */

struct collector {
    enum collector_role role;
    bool is_from_daemon;
    const char *no_sudo_reason;   /* see collector_run */
    const char *missing_features; /* from privilege_missing_features, before dropping privileges */
    int capture_fd;
    int listener_fd; /* the socket to which agents connect */
    struct capture_writer *writer;
    struct kernel_source *kernel; /* NULL if the probes cannot run */
    struct sampler *sampler;      /* NULL unless it has taken the probes' place */
    bool should_sample;
    int proxy_fd; /* for the client, if it is to be the sampler's proxy; otherwise -1 */
    struct agent_source *agents;
    struct agent_activator activator;
    bool last_wait_timed_out; /* no descriptor ended the last idle wait early */
    struct memory_source *memory;
    struct rank_source *ranks;
    struct cuda_users cuda_users;
    struct gpu_monitor gpu_monitor;
    const char *step_range; /* the name of the NVTX ranges that are steps; empty for the defaults */
    uint64_t start_cpu_ns;
};

static void collector_deinit(struct collector *collector)
{
    close_indirect(&collector->listener_fd);
    agent_activator_deinit(&collector->activator);
    if (collector->memory)
        memory_source_destroy(collector->memory);
    if (collector->agents)
        agent_source_destroy(collector->agents);
    if (collector->kernel)
        kernel_source_destroy(collector->kernel);
    if (collector->sampler)
        sampler_destroy(collector->sampler);
    close_indirect(&collector->proxy_fd);
    broker_stop();
    if (collector->ranks)
        rank_source_destroy(collector->ranks);
    cuda_users_deinit(&collector->cuda_users);
    gpu_monitor_stop(&collector->gpu_monitor);
    if (collector->writer)
        capture_writer_destroy(collector->writer);
    close_indirect(&collector->capture_fd);
}

/* The collector must not keep the job's pipes or terminal open, or receive Ctrl-C. */
static bool detach_from_client(int control_fd, bool keeps_stderr)
{
    ignore_job_signals(); /* exit only when the client asks, or disconnects */
    signal(SIGCHLD, SIG_DFL);
    setsid();
    return keep_only_descriptors(&control_fd, 1, CONTROL_FD) && chdir("/") == 0 &&
           replace_with_null(STDIN_FILENO) && replace_with_null(STDOUT_FILENO) &&
           (keeps_stderr || replace_with_null(STDERR_FILENO));
}

/* The collector needs descriptors for each CPU, each library and each of the job's processes. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

/*
 * Faulting in new pages is expensive on a virtual machine. So make malloc keep the memory that is
 * freed after the probes load. That memory is enough for the rest of the recording.
 */
static void keep_freed_memory(void)
{
    mallopt(M_MMAP_THRESHOLD, KEPT_HEAP_BYTES);
    mallopt(M_TRIM_THRESHOLD, KEPT_HEAP_BYTES);
}

/*
 * Approximates the analysis's rule for which marks begin a step. NCCL's and TensorRT's own ranges
 * must not count as steps.
 */
static bool may_begin_step(const struct collector *collector, const struct mark_record *mark)
{
    if (mark->kind == MARK_STEP_BEGIN)
        return true;
    if (mark->source != SOURCE_NVTX || !mark->name)
        return false;
    if (collector->step_range[0])
        return strcasestr(mark->name, collector->step_range);
    return strcasestr(mark->name, "step") || strcasestr(mark->name, "iteration");
}

static void on_mark(void *context, const struct record *record)
{
    struct collector *collector = context;
    const struct mark_record *mark = &record->mark;

    if (collector->sampler)
        sampler_on_mark(collector->sampler, record, may_begin_step(collector, mark));
    if (collector->kernel)
        kernel_source_follow(collector->kernel, mark->tid, may_begin_step(collector, mark));
    memory_source_follow(collector->memory, mark->tid);
    rank_source_follow(collector->ranks, mark->tid);
}

static void on_hello(void *context, uint32_t pid)
{
    struct collector *collector = context;

    if (collector->sampler)
        sampler_on_agent(collector->sampler, pid);
}

static void on_gpu_status(void *context, uint32_t pid)
{
    struct collector *collector = context;

    cuda_users_on_agent_status(&collector->cuda_users, pid);
}

static void scan_for_cuda(struct collector *collector)
{
    AUTO_IDS struct id_list pids = {0};

    if (collector->role == ROLE_MONITOR)
        return;
    if (collector->kernel)
        kernel_source_list_for_polling(collector->kernel, &pids);
    else
        memory_source_list_processes(collector->memory, &pids);
    cuda_users_scan_all(&collector->cuda_users, &pids);
}

/* Loads NVML only for a job that uses CUDA, because that can take seconds and wakes every GPU. */
static void monitor_gpus(struct collector *collector)
{
    struct record record;

    if (collector->cuda_users.processes && collector->role != ROLE_MONITOR)
        gpu_monitor_start(&collector->gpu_monitor);
    while (gpu_monitor_next(&collector->gpu_monitor, &record))
        capture_add(collector->writer, &record);
}

static void on_attach(void *context, uint32_t pid)
{
    struct collector *collector = context;

    if (collector->role != ROLE_MONITOR)
        cuda_users_scan(&collector->cuda_users, pid);
    if (!collector->activator.job_has_agent_address)
        agent_activator_add_candidate(&collector->activator, pid);
}

static void on_agent_loaded(void *context, uint32_t pid)
{
    struct collector *collector = context;

    agent_activator_add_candidate(&collector->activator, pid);
}

static void on_space_change(void *context, const struct space_change *change)
{
    struct collector *collector = context;

    if (change->kind == SPACE_REPLACED)
        agent_source_on_exec(collector->agents, change->pid, change->time_ns);
    else
        agent_activator_on_space_change(&collector->activator, collector->agents, change);
}

static void activate_agents(struct collector *collector)
{
    if (collector->kernel)
        agent_activator_update(&collector->activator, collector->kernel, collector->agents);
}

static char *title_of(struct collector *collector, const struct collector_request *request)
{
    uint32_t pid = request->scope.pids[0];
    struct process_status status = {0};

    if (request->title[0])
        return copy_string(request->title);
    char *script = process_script(pid, true);

    if (!script && collector->kernel)
        script = kernel_source_script(collector->kernel, pid);
    if (!script && collector->sampler)
        script = sampler_script(collector->sampler, pid);
    process_read_status(pid, &status);
    return script ?: copy_string(status.name);
}

static uint32_t job_quota_millicpus(const struct scope_request *scope)
{
    AUTO_FREE char *cgroup =
        scope_has_many_jobs(scope->kind) ? NULL : process_cgroup(scope->pids[0]);

    return cgroup ? cpu_quota_millicpus(cgroup) : 0;
}

static void write_start_records(struct collector *collector,
                                const struct collector_request *request, uint64_t start_ns,
                                const char *no_probes_reason)
{
    AUTO_FREE char *host = run_host_name(), *title = title_of(collector, request);
    struct utsname system = {0};
    struct start_record start = {
        .level = request->level,
        .pid = request->scope.pids[0],
        .cpus = (uint32_t)sysconf(_SC_NPROCESSORS_ONLN),
        .realtime_ns = clock_ns(CLOCK_REALTIME) - (monotonic_ns() - start_ns),
        .host = host,
        .title = title,
        .version = STALLPLANE_VERSION,
        .kernel = system.release,
        .step_range = request->step_range[0] ? request->step_range : NULL,
        .no_probes_reason = no_probes_reason,
        .scope = request->scope.kind,
        .steps = request->steps[0] ? request->steps : NULL,
        .step_function = request->step_function[0] ? request->step_function : NULL,
        .quota_millicpus = job_quota_millicpus(&request->scope),
    };

    uname(&system);
    if (collector->sampler)
        sampler_describe(collector->sampler, &start);
    capture_add(collector->writer,
                &(struct record){.kind = RECORD_START, .time_ns = start_ns, .start = start});
    if (request->no_gpu_reason[0]) {
        struct record status = {
            .kind = RECORD_GPU_STATUS,
            .time_ns = start_ns,
            .gpu_status = {.state = GPU_UNAVAILABLE, .detail = request->no_gpu_reason},
        };

        capture_add(collector->writer, &status);
    }
    if (request->notice[0])
        capture_notice(collector->writer, "%s", request->notice);
}

/* Copies the error's message into the reply and destroys the error, which may be NULL. */
static void set_failure(struct collector_reply *reply, struct error *error)
{
    if (error)
        snprintf(reply->failure, sizeof(reply->failure), "%s", error->message);
    error_destroy(error);
}

static bool may_sample(const struct collector *collector, const struct collector_request *request)
{
    return !request->wants_no_probes && !request->requires_probes && !collector->is_from_daemon &&
           !scope_can_be_entered(request->scope.kind) && procfs_matches_pid_namespace();
}

/*
 * Does all the work that needs privileges, starts a broker that keeps them, and drops them in this
 * process. If `no_probes_error` is already set, the probes are not loaded. Otherwise it is set if
 * they are unwanted or fail to load. This function reads none of the job's data. Call it while the
 * process has only one thread.
 */
static struct error *load_and_drop_privileges(struct collector *collector,
                                              const struct collector_request *request,
                                              struct error **no_probes_error)
{
    struct broker_settings broker = {
        .scope = &request->scope,
        .level = request->level,
        .step_function = request->step_function,
        .is_from_daemon = collector->is_from_daemon,
    };

    if (!*no_probes_error && request->wants_no_probes)
        *no_probes_error = error_new("host_tracer_level is 0");
    if (!*no_probes_error) {
        *no_probes_error = kernel_source_load(request->role, request->level, request->buffer_bytes,
                                              &collector->kernel, &broker.probes);
        if (*no_probes_error && collector->no_sudo_reason)
            text_append(&(*no_probes_error)->message, "; ", collector->no_sudo_reason);
    }
    collector->missing_features = privilege_missing_features();
    collector->should_sample = *no_probes_error && may_sample(collector, request);
    if (collector->should_sample)
        return sampler_get_access(&request->scope, &collector->proxy_fd);
    if (!privilege_has_any())
        return NULL;
    int collector_fds[] = {CONTROL_FD, collector->capture_fd, collector->listener_fd};
    struct error *error =
        broker_start(&broker, collector->kernel ? kernel_source_rings(collector->kernel) : NULL,
                     collector_fds, ARRAY_LENGTH(collector_fds));

    if (error)
        return error;
    /* Spawn the NVML helper while exec is still allowed. It waits until a process uses CUDA. */
    if (collector->role != ROLE_MONITOR)
        gpu_monitor_spawn(&collector->gpu_monitor);
    return collector_drop_privileges(CONTROL_FD, collector->is_from_daemon);
}

static void start_sampler(struct collector *collector, const struct collector_request *request,
                          struct error *no_probes_error)
{
    struct sampler_settings settings = {
        .scope = &request->scope,
        .level = request->level,
        .client_pid = (uint32_t)socket_peer(CONTROL_FD).pid,
        .samples_densely = request->samples_densely || request->step_function[0],
        .ranks = collector->ranks,
    };
    AUTO_ERROR struct error *error =
        sampler_create(&settings, collector->writer, &collector->sampler);

    if (error)
        text_append(&no_probes_error->message, "; and it cannot be sampled: ", error->message);
}

/* Takes ownership of `no_probes_error`. Returns the reason why there are no probes, or NULL. */
static struct error *create_sources(struct collector *collector,
                                    const struct collector_request *request,
                                    struct error *no_probes_error)
{
    struct peer client = socket_peer(CONTROL_FD);
    struct kernel_settings kernel = {
        .scope = &request->scope,
        .owner = client_identity() ? client.uid : 0,
        .client_pid = (uint32_t)client.pid,
        .samples_densely = request->samples_densely,
        .step_function = request->step_function,
        .first_files = request->first_files,
        /* The monitor never traces GPUs, and must not contradict the detailed captures that do. */
        .cuda_users = request->role == ROLE_MONITOR ? NULL : &collector->cuda_users,
        .on_attach = on_attach,
        .on_agent_loaded = on_agent_loaded,
        .on_space_change = on_space_change,
        .context = collector,
    };
    struct agent_settings agents = {.listener_fd = collector->listener_fd,
                                    .owner = client.uid,
                                    .has_many_jobs = scope_has_many_jobs(request->scope.kind),
                                    .on_mark = on_mark,
                                    .on_hello = on_hello,
                                    .on_gpu_status = on_gpu_status,
                                    .context = collector};
    uint64_t start_ns = monotonic_ns();

    collector->writer = capture_writer_create(collector->capture_fd);
    kernel.ranks = collector->ranks =
        rank_source_create(&request->scope, client.uid, (uint32_t)client.pid, collector->writer);
    collector->cuda_users =
        (struct cuda_users){.writer = collector->writer, .reason = request->no_gpu_reason};
    collector->step_range = request->step_range;
    bool job_has_agent_address = scope_has_agents(request->scope.kind);
    /*
     * When attaching, no_gpu_reason is always set, but applies only to processes without an agent.
     * So it does not rule out GPU tracing.
     */
    bool wants_gpu =
        request->level != LEVEL_LIGHT && !(job_has_agent_address && request->no_gpu_reason[0]);

    collector->activator = (struct agent_activator){
        .activation = {.owner = kernel.owner, .wants_gpu = wants_gpu, .role = request->role},
        .writer = collector->writer,
        .job_has_agent_address = job_has_agent_address,
    };
    capture_limit_size(collector->writer, request->max_bytes);
    if (!no_probes_error)
        no_probes_error = kernel_source_begin(collector->kernel, &kernel, collector->writer);
    if (no_probes_error && collector->kernel)
        kernel_source_destroy(take(collector->kernel));
    if (collector->should_sample && no_probes_error)
        start_sampler(collector, request, no_probes_error);
    agents.has_probes = !no_probes_error;
    memcpy(agents.token, request->token, sizeof(agents.token));
    collector->agents = agent_source_create(&agents, collector->writer);
    write_start_records(collector, request, start_ns,
                        no_probes_error ? no_probes_error->message : NULL);
    struct memory_settings memory = {
        .scope = &request->scope,
        .level = request->level,
        .has_probes = !no_probes_error,
        .owner = client.uid,
    };

    collector->memory = memory_source_create(&memory, collector->writer);
    return no_probes_error;
}

/*
 * Starts the recording. Takes ownership of `no_probes_error`, which is NULL unless the probes are
 * already ruled out. Without probes, a job can be recorded only if stallplane set up its agents.
 */
static struct collector_reply begin_recording(struct collector *collector,
                                              const struct collector_request *request,
                                              struct error *no_probes_error)
{
    struct collector_reply reply = {0};

    set_failure(&reply, load_and_drop_privileges(collector, request, &no_probes_error));
    if (reply.failure[0]) {
        error_destroy(no_probes_error);
        return reply;
    }
    no_probes_error = create_sources(collector, request, no_probes_error);
    if (no_probes_error && request->role == ROLE_RECORDING && !collector->is_from_daemon &&
        scope_can_be_entered(request->scope.kind))
        text_append(&no_probes_error->message, "; ",
                    "--pid works without them, on your own processes");
    reply.is_sampled = no_probes_error && !request->wants_no_probes;
    if (no_probes_error && !request->wants_no_probes && !collector->sampler)
        snprintf(reply.notice, sizeof(reply.notice), "recording only GPU work and marked steps: %s",
                 no_probes_error->message);
    else if (!no_probes_error)
        snprintf(reply.notice, sizeof(reply.notice), "%s", collector->missing_features ?: "");
    if (no_probes_error && !collector->sampler && !scope_has_agents(request->scope.kind))
        set_failure(&reply, error_context(take(no_probes_error), "cannot attach"));
    else if (no_probes_error && request->requires_probes)
        set_failure(&reply, error_context(take(no_probes_error), "the probes are required"));
    else if (!no_probes_error && !scope_can_be_entered(request->scope.kind))
        set_failure(&reply, kernel_source_check(collector->kernel));
    error_destroy(no_probes_error);
    activate_agents(collector);
    reply.write_errno = capture_flush(collector->writer);
    /* Loading the probes is not counted as overhead, because it precedes the job. */
    collector->start_cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    return reply;
}

/* Runs every second and at the end. Brings the sources up to date, and writes a tick record. */
static void run_tick(struct collector *collector, bool is_last)
{
    struct record tick = {
        .kind = RECORD_TICK,
        .time_ns = monotonic_ns(),
        .tick = {.realtime_ns = clock_ns(CLOCK_REALTIME)},
    };

    if (collector->kernel)
        kernel_source_tick(collector->kernel, is_last, &tick.tick);
    if (collector->sampler)
        sampler_tick(collector->sampler, &tick.tick);
    agent_source_tick(collector->agents);
    if (!collector->kernel) {
        AUTO_IDS struct id_list pids = {0};

        memory_source_list_processes(collector->memory, &pids);
        agent_activator_check_without_probes(&collector->activator, collector->agents, &pids);
    }
    if (is_last)
        agent_activator_finish(&collector->activator, collector->agents);
    cuda_users_tick(&collector->cuda_users, is_last);
    tick.tick.collector_cpu_ns += clock_ns(CLOCK_PROCESS_CPUTIME_ID) - collector->start_cpu_ns;
    capture_add(collector->writer, &tick);
}

/* Sweeps until the next drain is due. Returns false if the client sends a message or disconnects.
 */
static bool sample_until_next_drain(struct collector *collector, int pause_ms)
{
    uint64_t drain_ns =
        monotonic_ns() + max_u64((uint64_t)pause_ms, SAMPLING_PAUSE_MS) * MILLISECOND;
    /* A drain waits for a sweep, to save a wake-up. The rings of a busy job cannot wait long. */
    uint64_t max_delay_ms =
        pause_ms == BUSY_PAUSE_MS ? SAMPLING_PAUSE_MS / 2 : 2 * SAMPLING_PAUSE_MS;
    struct pollfd control = {.fd = CONTROL_FD, .events = POLLIN};

    for (uint64_t now_ns; (now_ns = monotonic_ns()) < drain_ns;) {
        uint64_t due_ns = sampler_due_ns(collector->sampler);
        bool is_too_late = due_ns > drain_ns + max_delay_ms * MILLISECOND;
        struct timespec pause = {.tv_nsec = (long)sub_sat(is_too_late ? drain_ns : due_ns, now_ns)};

        if (ppoll(&control, 1, &pause, NULL) > 0)
            return false;
        if (is_too_late)
            break;
        /* The marks come first, because they show when a thread was fetching a batch. */
        agent_source_drain_connected(collector->agents);
        sampler_sweep(collector->sampler);
    }
    return true;
}

/*
 * Sleeps until the next drain is due. Events cost far less when many are handled together, because
 * the tables for naming them stay in the CPU's caches. So when it is safe, this function sleeps
 * until the next tick. Returns false if the client sends a message or disconnects.
 */
static bool wait_for_next_drain(struct collector *collector, int pause_ms, uint64_t next_tick_ns)
{
    struct pollfd fds[2 + KERNEL_WAKE_FDS] = {
        {.fd = CONTROL_FD, .events = POLLIN},
        {.fd = collector->listener_fd, .events = POLLIN},
    };
    int wake_fds[KERNEL_WAKE_FDS];
    bool is_monitor = collector->role == ROLE_MONITOR;
    int urgent_fd = collector->kernel ? kernel_source_urgent_fd(collector->kernel) : -1;

    if (collector->sampler)
        return sample_until_next_drain(collector, pause_ms);
    if (urgent_fd >= 0) {
        fds[1].fd = urgent_fd;
        if (poll(fds, 1, URGENT_PAUSE_MS) == 0)
            poll(fds, 2, pause_ms - URGENT_PAUSE_MS);
        return !fds[0].revents;
    }
    /*
     * A short pause comes first, so that a series of wake-ups cannot become a busy loop. The
     * monitor skips the pause if its last wait ended without a wake-up.
     */
    if (!(is_monitor && collector->last_wait_timed_out) && poll(fds, 1, pause_ms) > 0)
        return false;
    collector->last_wait_timed_out = false;
    bool must_poll_agents = (agent_source_has_agents(collector->agents) && !is_monitor) ||
                            collector->activator.candidates.count;

    if (pause_ms == BUSY_PAUSE_MS || !collector->kernel || must_poll_agents ||
        !kernel_source_may_idle(collector->kernel, wake_fds))
        return true;
    for (size_t i = 0; i < KERNEL_WAKE_FDS; i++)
        fds[2 + i] = (struct pollfd){.fd = wake_fds[i], .events = POLLIN};
    int idle_ms = (int)(sub_sat(next_tick_ns, monotonic_ns()) / MILLISECOND) + 1;

    collector->last_wait_timed_out = poll(fds, ARRAY_LENGTH(fds), idle_ms) == 0;
    return !fds[0].revents;
}

/*
 * The main loop. It ends when the client sends a message or disconnects, the capture is full, the
 * broker is lost, or a write fails. Returns 0 or the errno of that write.
 */
static int collect(struct collector *collector)
{
    uint64_t drained_ns = monotonic_ns(), next_tick_ns = drained_ns + SECOND;
    int pause_ms = BUSY_PAUSE_MS, failure = 0;

    while (!failure && !capture_is_full(collector->writer) && !broker_is_lost() &&
           wait_for_next_drain(collector, pause_ms, next_tick_ns)) {
        uint64_t now_ns = monotonic_ns();
        size_t events = agent_source_drain(collector->agents);

        if (collector->kernel)
            events += kernel_source_drain(collector->kernel);
        activate_agents(collector);
        bool is_busy = events * BUSY_NS_PER_EVENT > now_ns - drained_ns;

        pause_ms = is_busy ? BUSY_PAUSE_MS : QUIET_PAUSE_MS;
        memory_source_poll(collector->memory, false);
        monitor_gpus(collector);
        if (now_ns >= collector->cuda_users.scan_due_ns)
            scan_for_cuda(collector);
        pause_ms = memory_source_limit_pause(collector->memory, pause_ms);
        drained_ns = now_ns;
        if (now_ns >= next_tick_ns) {
            next_tick_ns = now_ns + SECOND;
            run_tick(collector, false);
            failure = capture_flush(collector->writer);
        }
    }
    return failure;
}

/* Writes the last records. Returns 0 or the errno of a failed write. */
static int finish_recording(struct collector *collector, struct collector_reply *reply)
{
    struct collector_stop stop = {0};
    struct pollfd control = {.fd = CONTROL_FD, .events = POLLIN};
    bool stopped_at_size_limit = capture_is_full(collector->writer) && poll(&control, 1, 0) <= 0;
    bool has_stopped_cleanly =
        stopped_at_size_limit || socket_receive(CONTROL_FD, &stop, sizeof(stop), NULL, 0);

    if (collector->sampler)
        sampler_finish(collector->sampler, stop.job_signal);
    memory_source_poll(collector->memory, true);
    scan_for_cuda(collector);
    agent_source_finish(collector->agents);
    run_tick(collector, true);
    if (collector->kernel)
        set_failure(reply, kernel_source_check(collector->kernel));
    capture_report_overflow(collector->writer);
    if (has_stopped_cleanly)
        capture_add(collector->writer, &(struct record){.kind = RECORD_STOP,
                                                        .time_ns = monotonic_ns(),
                                                        .stop = {.job_ended = stop.job_ended}});
    return capture_flush(collector->writer);
}

static int run_recording(int control_fd, bool is_verbose, bool is_from_daemon,
                         const char *no_sudo_reason)
{
    struct collector_request request;
    int fds[2];

    if (!detach_from_client(control_fd, is_verbose) || !request_receive(CONTROL_FD, &request, fds))
        return EXIT_FAILURE;
    CLEANUP(collector_deinit)
    struct collector collector = {.role = request.role,
                                  .is_from_daemon = is_from_daemon,
                                  .no_sudo_reason = no_sudo_reason,
                                  .capture_fd = fds[0],
                                  .listener_fd = fds[1],
                                  .proxy_fd = -1};
    AUTO_ERROR struct error *no_procfs = procfs_remount_if_needed();
    if (!request_accept(CONTROL_FD, &request, collector.capture_fd))
        return EXIT_FAILURE;

    probes_log_to_stderr(is_verbose);
    raise_descriptor_limit();
    if (collector.role == ROLE_RECORDING)
        keep_freed_memory();
    struct collector_reply reply = begin_recording(&collector, &request, take(no_procfs));
    if (collector.role != ROLE_RECORDING)
        malloc_trim(0);
    if (!socket_send(CONTROL_FD, &reply, sizeof(reply), &collector.proxy_fd,
                     collector.proxy_fd >= 0) ||
        reply.write_errno || reply.failure[0])
        return EXIT_FAILURE;

    close_indirect(&collector.proxy_fd);
    reply = (struct collector_reply){0};
    capture_write_in_background(collector.writer, true);
    reply.write_errno = collect(&collector);
    if (!reply.write_errno && !broker_is_lost())
        reply.write_errno = finish_recording(&collector, &reply);
    capture_write_in_background(collector.writer, false);
    if (broker_is_lost()) /* send no reply, as if the collector had been killed */
        return EXIT_FAILURE;
    if (!reply.write_errno)
        reply.write_errno = capture_failure(collector.writer);
    /* Close the capture now, so that its reader need not wait for the probes to unload. */
    close_indirect(&collector.capture_fd);
    socket_send(CONTROL_FD, &reply, sizeof(reply), NULL, 0);
    return reply.write_errno ? EXIT_FAILURE : EXIT_SUCCESS;
}

int collector_run(int control_fd, bool is_verbose, const char *no_sudo_reason)
{
    return run_recording(control_fd, is_verbose, false, no_sudo_reason);
}

void collector_run_for_daemon(int control_fd)
{
    /* Use _exit, because exit handlers could not run in the sandbox. */
    _exit(run_recording(control_fd, false, true, NULL));
}
