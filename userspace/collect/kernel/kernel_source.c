// SPDX-License-Identifier: BSD-2-Clause
/* Connects the probes' rings, the mapping events, the uprobes and the sampling mode. */
#include "collect/kernel/kernel_source.h"

#include <pthread.h>
#include <sys/sysinfo.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/vector.h"
#include "collect/agent/dormant_ring.h"
#include "collect/kernel/attacher.h"
#include "collect/kernel/framework_marks.h"
#include "collect/kernel/probe_records.h"
#include "collect/kernel/sampling_mode.h"
#include "collect/probes/probes.h"
#include "collect/proc/procfs.h"
#include "collect/stacks/mapping_events.h"
#include "privilege/client_identity.h"
#include "privilege/privilege.h"
#include "symbols/elf_functions.h"

/*
 * Following a thread costs a pass over all tasks, and the job controls how many threads mark steps.
 */
#define MAX_FOLLOWED_THREADS 256
/*
 * Python frames can be named only while their process lives, and a new process may be short-lived.
 * So after a loop or a worker starts, the collector does not idle for this long.
 */
#define NEW_LOOP_NS (500 * MILLISECOND)
#define NEW_WORKER_NS (10 * SECOND)
#define PRUNE_PERIOD_NS (60 * SECOND)

static const char *const counter_names[PROBE_COUNTERS] = {
    [COUNT_RING_FULL] = "ring_full",
    [COUNT_NO_TASK_STATE] = "untraced_threads",
    [COUNT_MISSED_SWITCHES] = "missed_switches",
    [COUNT_MISSED_WAKEUPS] = "missed_wakeups",
    [COUNT_UNNAMED_SYSCALLS] = "unnamed_syscalls",
};

struct kernel_source {
    enum collector_role role;
    enum level level;
    struct capture_writer *writer;
    struct rings *rings;
    bool knows_wakers;
    bool copies_stacks;
    int online_cpus;
    bool has_warned_of_cpus;
    struct kallsyms *kallsyms;
    struct error *kallsyms_error;
    struct probe_records *records;
    struct framework_marks *marks;
    struct mapping_events *mappings;
    struct error *mappings_error;
    struct address_spaces spaces;
    struct sampling_controller sampling;
    struct attacher attacher;
    void (*on_agent_loaded)(void *context, uint32_t pid);
    space_change_sink *on_space_change;
    void *context;
    uint32_t job_pid;
    enum scope scope;
    const char *native_step_function; /* NULL unless the name could be a native function's */
    struct id_list followed;          /* the tids that kernel_source_follow has followed */
    VECTOR(uint32_t) framework_pids;  /* processes that mapped a framework in this drain */
    struct cuda_users *cuda_users;
    VECTOR(uint32_t) cuda_pids; /* processes that mapped the CUDA driver in this drain */
    uint64_t lost_mappings;
    uint64_t pruned_ns;
};

DEFINE_GUARD(struct kernel_source *, kernel_source_destroy)

static void warn(struct kernel_source *source, const char *consequence, struct error *error)
{
    if (error)
        capture_notice(source->writer, "%s: %s.", consequence, error->message);
    error_destroy(error);
}

static void *load_kallsyms(void *context)
{
    struct kernel_source *source = context;

    source->kallsyms_error = kallsyms_load("/proc/kallsyms", &source->kallsyms);
    return NULL;
}

/*
 * Loads the probes and kallsyms in parallel. Each takes a tenth of a second, and the job is
 * waiting.
 */
static struct error *load_in_parallel(struct kernel_source *source, uint64_t buffer_bytes,
                                      struct probes **probes)
{
    pthread_t thread;
    bool has_thread = pthread_create(&thread, NULL, load_kallsyms, source) == 0;

    source->mappings_error = mapping_events_create(&source->mappings);
    struct error *error =
        probes_create(source->role, source->level, source->mappings, buffer_bytes, probes);

    if (has_thread)
        pthread_join(thread, NULL);
    else
        load_kallsyms(source);
    return error;
}

static void find_step_function_in_mapping(void *context, uint32_t pid,
                                          const struct mapping *mapping)
{
    struct kernel_source *source = context;
    struct module *module = mapping->module;
    uint64_t file_address;

    if (!module->has_tried_step_function &&
        mapping_file_address(pid, mapping, mapping->address, &file_address)) {
        struct code_location location;

        mapping_locate(pid, mapping, &location);
        module->has_tried_step_function = true;
        module->has_step_function = framework_marks_attach_step_function(
            source->marks, module->file, &location, source->native_step_function);
    }
    if (module->has_step_function)
        framework_marks_add_process(source->marks, pid);
}

/*
 * Searches the files that the job will load. `lines` has one path per line. Waiting for a file's
 * mapping event would make the uprobe miss the first calls.
 */
static void find_step_function_in_first_files(struct kernel_source *source, const char *lines)
{
    AUTO_FREE char *copy = copy_string(lines);

    for (char *rest = copy, *path; (path = strsep(&rest, "\n"));) {
        struct code_location location = {0};
        AUTO_ELF struct elf_file *file = NULL;

        snprintf(location.path, sizeof(location.path), "%s", path);
        int fd = *path ? process_open_code(&location) : -1;

        if (fd >= 0)
            error_destroy(elf_file_open(fd, &file));
        if (file)
            framework_marks_attach_step_function(source->marks, file, &location,
                                                 source->native_step_function);
    }
}

static void set_up_step_function(struct kernel_source *source,
                                 const struct kernel_settings *settings)
{
    if (!may_be_native_function(settings->step_function))
        return;
    source->native_step_function = settings->step_function;
    source->spaces.on_mapping = find_step_function_in_mapping;
    source->spaces.context = source;
    find_step_function_in_first_files(source, settings->first_files);
}

/* For a job that runs Python, only the analysis can tell whether the step function exists. */
static void report_missing_step_function(struct kernel_source *source)
{
    if (source->native_step_function && !framework_marks_has_step_function(source->marks) &&
        !source->spaces.last_python_pid)
        capture_notice(source->writer,
                       "No program or library of the job has a function %s (is it inlined, or the "
                       "file stripped? \"nm -C FILE\" lists a file's functions).",
                       source->native_step_function);
}

static void set_up(struct kernel_source *source, const struct kernel_settings *settings)
{
    struct capture_writer *writer = source->writer;
    enum scope scope = settings->scope->kind;
    bool has_step_function = settings->step_function[0];
    bool samples_densely = settings->samples_densely || has_step_function;
    bool marks_cuda = !scope_has_agents(scope) && source->role != ROLE_MONITOR;
    bool avoids_debuggers = !scope_can_be_entered(scope);

    address_spaces_init(&source->spaces, writer);
    source->spaces.modules.indexes_eagerly = source->level == LEVEL_FULL;
    source->spaces.modules.is_for_monitor = source->role == ROLE_MONITOR;
    source->records = probe_records_create(writer, source->kallsyms, &source->spaces,
                                           settings->ranks, scope, source->role);
    source->marks = framework_marks_create(marks_cuda, avoids_debuggers, writer);
    warn(source, "Waits have no kernel stacks", take(source->kallsyms_error));
    warn(source, "Samples are coarser, and a framework's steps are inferred",
         error_remedy(take(source->mappings_error), "see \"stallplane doctor\""));
    source->spaces.has_no_perf_events = !source->mappings;
    source->sampling = (struct sampling_controller){
        .writer = writer,
        .takes_samples = source->mappings && (source->level != LEVEL_LIGHT || samples_densely),
        .has_many_jobs = scope_has_many_jobs(scope),
        .has_step_function = has_step_function,
        .stays_dense = scope_has_many_jobs(scope) || samples_densely,
    };
    sampling_begin(&source->sampling);
    if (!source->knows_wakers)
        capture_notice(writer, "Waits have no wakers: on this kernel a wake-up by an interrupt "
                               "cannot be told from one by a thread.");
    if (source->level == LEVEL_FULL && !source->copies_stacks)
        capture_notice(writer, "Native stacks follow frame pointers, as at --level normal: this "
                               "kernel's verifier found the probes too large (update the kernel).");
    source->attacher = (struct attacher){
        .scope = settings->scope,
        .owner = settings->owner,
        .client_pid = settings->client_pid,
        .records = source->records,
        .spaces = &source->spaces,
        .marks = source->marks,
        .writer = writer,
        .on_attach = settings->on_attach,
        .context = settings->context,
    };
}

static void report_threads(struct kernel_source *source, enum iterator_purpose purpose)
{
    struct iterator_pass pass = {.purpose = purpose};

    warn(source, "Some threads are not up to date",
         broker_run_iterator(pass, probe_records_add, source->records));
}

struct error *kernel_source_load(enum collector_role role, enum level level, uint64_t buffer_bytes,
                                 struct kernel_source **out, struct probes **probes)
{
    CLEANUP(kernel_source_destroy_indirect)
    struct kernel_source *source = allocate(1, sizeof(*source));

    source->role = role;
    source->level = level;
    source->online_cpus = get_nprocs();
    struct error *error = privilege_check();

    if (error)
        return error;
    error = load_in_parallel(source, buffer_bytes, probes);
    if (error)
        return error;
    source->rings = probes_take_rings(*probes);
    source->copies_stacks = probes_can_copy_stacks(*probes);
    source->knows_wakers = probes_can_identify_wakers(*probes);
    *out = take(source);
    return NULL;
}

struct rings *kernel_source_rings(const struct kernel_source *source)
{
    return source->rings;
}

struct error *kernel_source_begin(struct kernel_source *source,
                                  const struct kernel_settings *settings,
                                  struct capture_writer *writer)
{
    source->scope = settings->scope->kind;
    source->job_pid = settings->scope->pids[0];
    source->writer = writer;
    source->cuda_users = settings->cuda_users;
    source->on_agent_loaded = settings->on_agent_loaded;
    source->on_space_change = settings->on_space_change;
    source->context = settings->context;
    set_up(source, settings);
    set_up_step_function(source, settings);
    struct error *error = attacher_begin(&source->attacher);

    /* Report the threads at once, because a hung job may be killed before the first tick. */
    if (!error && settings->scope->kind != SCOPE_COMMAND)
        report_threads(source, ITERATE_TO_REPORT);
    return error;
}

bool kernel_source_has_process(const struct kernel_source *source, uint32_t pid)
{
    return probe_records_has_process(source->records, pid);
}

void kernel_source_list_for_polling(const struct kernel_source *source, struct id_list *pids)
{
    if (!source->mappings)
        probe_records_list_processes(source->records, pids);
}

char *kernel_source_script(struct kernel_source *source, uint32_t pid)
{
    return address_spaces_script(&source->spaces, pid);
}

struct error *kernel_source_check(const struct kernel_source *source)
{
    return attacher_check(&source->attacher);
}

void kernel_source_destroy(struct kernel_source *source)
{
    attacher_deinit(&source->attacher);
    address_spaces_deinit(&source->spaces);
    if (source->mappings)
        mapping_events_destroy(source->mappings);
    if (source->marks)
        framework_marks_destroy(source->marks);
    if (source->records)
        probe_records_destroy(source->records);
    if (source->kallsyms)
        kallsyms_destroy(source->kallsyms);
    error_destroy(source->kallsyms_error);
    error_destroy(source->mappings_error);
    if (source->rings)
        rings_destroy(source->rings);
    vector_deinit(&source->followed.ids);
    vector_deinit(&source->framework_pids);
    vector_deinit(&source->cuda_pids);
    free(source);
}

static void handle_space_change(void *context, const struct space_change *change)
{
    struct kernel_source *source = context;

    address_spaces_apply(&source->spaces, change);
    if (change->kind == SPACE_MAPPED && is_framework_file(change->path))
        vector_push(&source->framework_pids, change->pid);
    if (change->kind == SPACE_MAPPED && source->cuda_users && is_cuda_driver(change->path) &&
        address_space_at(&source->spaces, change->pid, change->time_ns))
        vector_push(&source->cuda_pids, change->pid);
    /*
     * Mapping events come from the whole host. If stallplane set up the job's agents, call
     * on_agent_loaded only for processes whose mappings are tracked. Otherwise, call it for any
     * process that loads the agent.
     */
    if (change->kind == SPACE_MAPPED && source->on_agent_loaded && is_agent_library(change->path) &&
        (!scope_has_agents(source->scope) ||
         address_space_at(&source->spaces, change->pid, change->time_ns)))
        source->on_agent_loaded(source->context, change->pid);
    if (source->on_space_change)
        source->on_space_change(source->context, change);
}

size_t kernel_source_drain(struct kernel_source *source)
{
    /*
     * Drain the mapping events before the probes' events. Then any process that mapped a framework
     * is already in `records` when the loop below checks for it.
     */
    if (source->mappings)
        source->lost_mappings +=
            mapping_events_drain(source->mappings, handle_space_change, source);
    size_t events = rings_drain(source->rings, probe_records_add, source->records);

    address_spaces_read_pending(&source->spaces);
    vector_for_each (pid, &source->framework_pids)
        if (probe_records_has_process(source->records, *pid))
            framework_marks_inspect(source->marks, *pid);
    source->framework_pids.count = 0;
    /*
     * For an untrusted client, skip a process that the probes no longer trace, because it may have
     * become privileged. For any other client, such a process has only exited, and is still added.
     */
    vector_for_each (pid, &source->cuda_pids)
        if (!untrusted_client_uid() || probe_records_has_process(source->records, *pid))
            cuda_users_add(source->cuda_users, *pid);
    source->cuda_pids.count = 0;
    sampling_update(&source->sampling, broker_has_uprobes());
    return events;
}

bool kernel_source_may_idle(const struct kernel_source *source, int wake_fds[KERNEL_WAKE_FDS])
{
    const struct address_spaces *spaces = &source->spaces;
    uint64_t now_ns = monotonic_ns();
    bool has_new_worker = spaces->last_python_pid != source->job_pid &&
                          now_ns < spaces->last_python_ns + NEW_WORKER_NS;
    bool has_new_loop = source->sampling.mode == SAMPLING_SPARSE &&
                        now_ns < source->sampling.changed_ns + NEW_LOOP_NS;

    bool needs_every_frame_named =
        source->sampling.mode == SAMPLING_DENSE || framework_marks_has_jax(source->marks);
    /* Idling needs sampling: at `normal`, the sampling probe checks how full the rings are. */
    bool is_quiet_job = source->sampling.takes_samples && source->level == LEVEL_NORMAL &&
                        !needs_every_frame_named && !has_new_worker && !has_new_loop;

    if (!is_quiet_job && !(source->role == ROLE_MONITOR && source->mappings))
        return false;
    wake_fds[0] = rings_wake_fd(source->rings);
    wake_fds[1] = mapping_events_wake_fd(source->mappings);
    return true;
}

int kernel_source_urgent_fd(const struct kernel_source *source)
{
    if (!source->native_step_function || !source->mappings)
        return -1;
    return mapping_events_wake_fd(source->mappings);
}

/* The first line of /proc/stat: "cpu USER NICE SYSTEM IDLE IOWAIT ...", in clock ticks. */
static uint64_t host_idle_ns(void)
{
    AUTO_FCLOSE FILE *file = fopen("/proc/stat", "re");
    char line[256], *at = line + strlen("cpu");
    uint64_t ticks[5];

    if (!file || !fgets(line, sizeof(line), file))
        return 0;
    for (size_t i = 0; i < ARRAY_LENGTH(ticks); i++)
        ticks[i] = strtoull(at, &at, 10);
    return (ticks[3] + ticks[4]) * (SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
}

/*
 * Handles a CPU that has come online. Perf events are per CPU. The samplers can be reopened, but
 * the mapping events need privileges that the collector has dropped.
 */
static void check_online_cpus(struct kernel_source *source)
{
    int before = source->online_cpus;

    source->online_cpus = get_nprocs();
    if (source->online_cpus <= before || !source->mappings)
        return;
    sampling_reopen_events(&source->sampling);
    if (!source->has_warned_of_cpus)
        capture_notice(source->writer,
                       "A CPU came online during the recording. Libraries that a process loads on "
                       "that CPU are missed, so its Python stacks and its framework's steps may be "
                       "missing (start the recording again).");
    source->has_warned_of_cpus = true;
}

static void prune(struct kernel_source *source)
{
    probe_records_forget_gone(source->records);
    if (source->role != ROLE_MONITOR)
        return;
    address_spaces_prune(&source->spaces);
    framework_marks_detach_unmapped(source->marks, &source->spaces.modules);
}

void kernel_source_tick(struct kernel_source *source, bool is_last, struct tick_record *tick)
{
    uint64_t began_ns = monotonic_ns(), sums[PROBE_SUMS];

    kernel_source_drain(source);
    warn(source, "Some processes are missing", attacher_update(&source->attacher));
    /*
     * A thread that is stuck on the GIL wakes briefly to retry, so one pass may miss its wait. Two
     * passes will not.
     */
    if (is_last)
        report_threads(source, ITERATE_TO_REPORT_GIL_WAITS);
    report_threads(source, is_last ? ITERATE_TO_REPORT_ALL : ITERATE_TO_REPORT);
    probe_records_read_ranks(source->records);
    if (is_last)
        report_missing_step_function(source);

    broker_read_sums(ALL_SUMS, sums);
    for (enum probe_counter counter = 0; counter < PROBE_COUNTERS; counter++)
        capture_loss(source->writer, counter_names[counter], sums[counter]);
    capture_loss(source->writer, "skipped_probe_runs",
                 broker_read_skipped_runs(&tick->collector_cpu_ns));
    capture_loss(source->writer, "missed_mappings", source->lost_mappings);
    address_spaces_forget_ended(&source->spaces, sub_sat(began_ns, SECOND));
    id_list_forget_gone(&source->followed);
    check_online_cpus(source);
    if (began_ns > source->pruned_ns + PRUNE_PERIOD_NS) {
        source->pruned_ns = began_ns;
        prune(source);
    }

    tick->host_idle_ns = host_idle_ns();
    tick->stack_cost_ns = sums[SUM_STACK_NS];
    tick->uprobe_cost_ns = framework_marks_limit_overhead(source->marks, sums);
}

void kernel_source_follow(struct kernel_source *source, uint32_t tid, bool begins_step)
{
    source->sampling.has_new_step |= begins_step;
    if (source->level != LEVEL_LIGHT || source->followed.ids.count == MAX_FOLLOWED_THREADS)
        return;
    vector_for_each (followed, &source->followed.ids)
        if (*followed == tid)
            return;
    vector_push(&source->followed.ids, tid);
    warn(source, "Some step time is unknown",
         broker_run_iterator((struct iterator_pass){.purpose = ITERATE_TO_FOLLOW, .tid = tid}, NULL,
                             NULL));
}
