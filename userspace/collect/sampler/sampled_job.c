// SPDX-License-Identifier: BSD-2-Clause
/* Maintains the tables of processes and threads, and writes their records. */
#include "collect/sampler/sampled_job.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>

#include "base/files.h"
#include "base/text.h"

#define MAX_CPUS 8192
#define MAX_CHILDREN_BYTES 4096 /* the kernel gives no more in one read */
/* A new program's mappings are read at growing intervals, until it is this old or runs Python. */
#define MAX_LOAD_NS (10 * SECOND)
/* After stallplane_start, a forked child has this long to permit the sampler to read it. */
#define MAX_PERMIT_NS (50 * MILLISECOND)
#define MANY_EXITED_THREADS 8
#define MIN_LOAD_CHECK_NS (10 * MILLISECOND)

void sampled_job_init(struct sampled_job *job)
{
    AUTO_FREE char *children = format_string("/proc/self/task/%d/children", getpid());
    struct task_counters counters = {0};
    struct rlimit limit = {0};
    struct task_files self;

    getrlimit(RLIMIT_NOFILE, &limit);
    job->fd_limit = (int)min_u64(limit.rlim_cur / 2, INT_MAX); /* leave the rest to the agents */
    task_files_init(&self, (uint32_t)getpid(), (uint32_t)getpid(), 0);
    /* A kernel that does not keep these totals may still have the file, filled with zeros. */
    job->has_schedstat = task_read_counters(&self, &counters) && counters.runs;
    job->has_children_files = access(children, R_OK) == 0;
    job->sweep_ns = job->previous_sweep_ns = monotonic_ns();
    address_spaces_init(&job->spaces, job->writer);
}

void sampled_wait_clear(struct sampled_wait *wait)
{
    free(wait->resource);
    free(wait->python);
    *wait = (struct sampled_wait){0};
}

static void thread_destroy(struct sampled_thread *thread)
{
    task_files_deinit(&thread->files);
    cycle_builder_deinit(&thread->cycles);
    switch_log_close(&thread->switches);
    sampled_wait_clear(&thread->wait);
    sampled_wait_clear(&thread->short_wait);
    vector_deinit(&thread->tallies);
    free(thread->last_peer);
    free(thread);
}

static void process_destroy(struct sampled_process *process)
{
    close_indirect(&process->directory_fd);
    close_indirect(&process->memory_fd);
    vector_deinit(&process->threads);
    vector_deinit(&process->channels);
    free(process);
}

void sampled_job_deinit(struct sampled_job *job)
{
    hash_destroy(job->threads, thread_destroy);
    hash_destroy(job->processes, process_destroy);
    vector_deinit(&job->active);
    string_pool_deinit(&job->names);
    address_spaces_deinit(&job->spaces);
}

void sampled_thread_forget(struct sampled_thread *thread)
{
    struct sampled_process *process = thread->process;
    struct sampled_job *job = process->job;

    for (size_t i = process->threads.count; i--;)
        if (process->threads.items[i] == thread)
            vector_remove(&process->threads, i, 1);
    HASH_DEL(job->threads, thread);
    thread_destroy(thread);
    if (process->threads.count)
        return;
    address_spaces_apply(
        &job->spaces,
        &(struct space_change){.kind = SPACE_ENDED, .time_ns = job->sweep_ns, .pid = process->key});
    rank_source_forget(job->ranks, process->key, UINT64_MAX);
    HASH_DEL(job->processes, process);
    process_destroy(process);
}

const struct task_stat *sampled_thread_stat(struct sampled_thread *thread)
{
    uint64_t sweep_ns = thread->process->job->sweep_ns;

    if (thread->stat_ns == sweep_ns)
        return &thread->stat;
    if (thread->has_exited || !task_read_stat(&thread->files, &thread->stat))
        return NULL;
    thread->stat_ns = sweep_ns;
    thread->exit_signal = thread->stat.exit_signal ?: thread->exit_signal;
    memcpy(thread->name, thread->stat.name, sizeof(thread->name));
    return &thread->stat;
}

static void read_affinity(struct sampled_thread *thread)
{
    cpu_set_t sets[MAX_CPUS / CPU_SETSIZE];

    if (sched_getaffinity((pid_t)thread->key, sizeof(sets), sets) == 0)
        thread->allowed_cpus = (uint32_t)CPU_COUNT_S(sizeof(sets), sets);
}

void sampled_thread_write(struct sampled_thread *thread, enum thread_event event,
                          uint32_t parent_tid, uint64_t time_ns)
{
    struct record record = {.kind = RECORD_THREAD, .time_ns = time_ns};
    uint64_t running_ns = sub_sat(thread->counters.run_ns, thread->first.run_ns);
    uint64_t runnable_ns = sub_sat(thread->counters.queued_ns, thread->first.queued_ns);

    if (sampled_thread_stat(thread))
        read_affinity(thread);
    record.thread = (struct thread_record){
        .tid = thread->key,
        .pid = thread->process->key,
        .born_ns = thread->born_ns,
        .event = event,
        .parent_tid = parent_tid,
        .running_ns = running_ns,
        .runnable_ns = runnable_ns,
        .blocked_ns = sub_sat(time_ns, thread->born_ns + running_ns + runnable_ns),
        .switches = sub_sat(thread->counters.runs, thread->first.runs),
        .name = thread->name,
        .allowed_cpus = thread->allowed_cpus,
        .exit_signal = event == THREAD_EXIT ? thread->exit_signal : 0,
    };
    capture_add(thread->process->job->writer, &record);
}

/*
 * `creator` is NULL for a thread that is older than the recording. The new thread counts as active,
 * so the current sweep goes on to read it. Returns NULL if it has already gone.
 */
static struct sampled_thread *add_thread(struct sampled_process *process, uint32_t tid,
                                         const struct sampled_thread *creator)
{
    struct sampled_job *job = process->job;
    struct sampled_thread *thread = allocate(1, sizeof(*thread));
    struct task_counters counters = {0};
    uint64_t now_ns = monotonic_ns();

    thread->key = tid;
    thread->process = process;
    task_files_init(&thread->files, process->key, tid, job->fd_limit);
    if (!sampled_thread_stat(thread) || thread->stat.state == 'Z') {
        thread_destroy(thread);
        return NULL;
    }
    if (job->has_schedstat)
        task_read_counters(&thread->files, &counters);
    thread->inner_tid = process->is_nested ? inner_id_of(process->key, tid) : tid;
    thread->born_ns = now_ns;
    if (creator) {
        /* If it has already blocked, it was created before its totals suggest. */
        uint64_t age_ns = max_u64(counters.run_ns + counters.queued_ns,
                                  (job->sweep_ns - job->previous_sweep_ns) / 2);

        thread->born_ns = max_u64(sub_sat(now_ns, age_ns), creator->born_ns + 1);
    } else {
        thread->first = thread->counters = counters;
        thread->stack_run_ns = counters.run_ns;
        thread->kernel.system_ns = thread->stat.system_ns;
        thread->kernel.faults = thread->stat.minor_faults;
    }
    thread->polled_ns = job->previous_sweep_ns;
    cycle_builder_init(&thread->cycles,
                       &(struct reading){.time_ns = thread->born_ns, .counters = thread->first},
                       job->on_cycle, thread);
    hash_add(job->threads, thread);
    vector_push(&process->threads, thread);
    sampled_thread_write(thread, creator ? THREAD_FORK : THREAD_FOUND, creator ? creator->key : 0,
                         thread->born_ns);
    return thread;
}

void sampled_process_open_memory(struct sampled_process *process)
{
    close_indirect(&process->memory_fd);
    process->memory_fd = process_open_memory(process->key);
    process->is_unreadable = process->memory_fd < 0 && (errno == EACCES || errno == EPERM) &&
                             sampled_thread_stat(process->threads.items[0]);
}

struct python_reader *sampled_process_python(const struct sampled_process *process)
{
    const struct address_space *space =
        address_space_at(&process->job->spaces, process->key, UINT64_MAX);

    return space && process->memory_fd >= 0 ? space->program->python : NULL;
}

static bool is_never_of_interest(const char *path)
{
    return false;
}

static void read_mappings(struct sampled_process *process)
{
    uint64_t now_ns = monotonic_ns(), age_ns = sub_sat(now_ns, process->exec_ns);

    address_spaces_add_running(&process->job->spaces, process->key, is_never_of_interest);
    process->mappings_due_ns = now_ns + max_u64(2 * age_ns, MIN_LOAD_CHECK_NS);
    if (sampled_process_python(process) || age_ns > MAX_LOAD_NS)
        process->mappings_due_ns = 0;
}

static void begin_program(struct sampled_process *process)
{
    process->has_own_environment = true;
    process->channels_ns = 0;
    vector_for_each (thread, &process->threads)
        (*thread)->python_state = 0;
    sampled_process_open_memory(process);
    read_mappings(process);
}

/* gVisor's `stat` has no addresses, but the auxiliary vector has some. Returns 0 on failure. */
static uint64_t hash_auxv(const struct sampled_process *process)
{
    AUTO_CLOSE int fd = openat(process->directory_fd, "auxv", O_RDONLY | O_CLOEXEC);
    uint64_t words[64] = {0}, hash = 0;

    if (read(fd, words, sizeof(words)) <= 0 || !words[0])
        return 0;
    for (size_t i = 0; i < ARRAY_LENGTH(words); i++)
        hash = hash_mix(hash, words[i]);
    return hash;
}

void sampled_process_check_program(struct sampled_process *process)
{
    struct sampled_thread *leader = process->threads.items[0];
    const struct task_stat *stat = sampled_thread_stat(leader);

    if (!stat || stat->state == 'Z')
        return;
    uint64_t image_id = process->job->has_schedstat ? stat->image_id : hash_auxv(process);

    /* It is 0 in the middle of an exec. */
    if (image_id && process->image_id && image_id != process->image_id) {
        process->exec_ns = monotonic_ns();
        rank_source_forget(process->job->ranks, process->key, process->exec_ns);
        begin_program(process);
        sampled_thread_write(leader, THREAD_EXEC, 0, process->exec_ns);
    } else if (process->is_unreadable &&
               process->exec_ns + MAX_PERMIT_NS > process->job->sweep_ns) {
        sampled_process_open_memory(process);
    } else if (process->mappings_due_ns && process->job->sweep_ns >= process->mappings_due_ns) {
        read_mappings(process);
    }
    process->image_id = image_id ?: process->image_id;
}

/* Returns NULL if the process has gone, or is one of stallplane's own. */
static struct sampled_process *add_process(struct sampled_job *job, uint32_t pid,
                                           const struct sampled_thread *creator)
{
    const struct sampled_thread *known = hash_find(job->threads, pid);

    if (known || pid == (uint32_t)getpid() || pid == job->client_pid)
        return NULL;
    struct sampled_process *process = allocate(1, sizeof(*process));

    *process = (struct sampled_process){
        .key = pid,
        .job = job,
        .directory_fd = process_directory_open(pid),
        .memory_fd = -1,
        .is_nested = !process_shares_pid_namespace(pid),
        .exec_ns = monotonic_ns(),
    };
    if (!add_thread(process, pid, creator)) {
        process_destroy(process);
        return NULL;
    }
    process->parent_pid = process->threads.items[0]->stat.parent_pid;
    hash_add(job->processes, process);
    return process;
}

/* A child starts as a copy of its parent. It may already have called exec. */
static void add_child(struct sampled_job *job, uint32_t pid, const struct sampled_thread *creator)
{
    struct sampled_process *child = add_process(job, pid, creator);

    if (!child)
        return;
    child->image_id = creator->process->image_id;
    address_spaces_apply(&job->spaces, &(struct space_change){.kind = SPACE_FORKED,
                                                              .pid = pid,
                                                              .parent_pid = creator->process->key});
    sampled_process_check_program(child);
    if (!child->has_own_environment)
        sampled_process_open_memory(child);
}

void sampled_job_add_command(struct sampled_job *job, uint32_t pid)
{
    struct sampled_process *process = add_process(job, pid, NULL);

    if (!process)
        return;
    sampled_process_check_program(process);
    process->image_id = process->image_id ?: UINT64_MAX;
}

static void add_new_threads(struct sampled_process *process, const struct sampled_thread *creator)
{
    AUTO_IDS struct id_list tids = {0};

    list_threads(process->key, &tids);
    vector_for_each (tid, &tids.ids) {
        const struct sampled_thread *known = hash_find(process->job->threads, *tid);

        if (!known)
            add_thread(process, *tid, creator);
    }
    process->must_list_threads = false;
}

void sampled_job_attach(struct sampled_job *job, uint32_t pid)
{
    struct sampled_process *process = add_process(job, pid, NULL);

    if (!process)
        return;
    sampled_process_check_program(process);
    begin_program(process);
    add_new_threads(process, NULL);

    AUTO_FREE char *cgroup = process_cgroup(pid),
                   *script = address_spaces_script(&job->spaces, pid);
    const struct sampled_thread *leader = process->threads.items[0];
    struct record record = {.kind = RECORD_PROCESS, .time_ns = monotonic_ns()};

    record.process = (struct process_record){
        .pid = pid,
        .parent_pid = process->parent_pid,
        .inner_pid = leader->inner_tid == pid ? 0 : leader->inner_tid,
        .flags = leader->stat.has_execed ? PROCESS_HAS_EXECED : 0,
        .cgroup = cgroup,
        .script = script,
    };
    capture_add(job->writer, &record);
}

/* The directory has a link for each thread, which is far quicker to read than a listing. */
static bool has_new_threads(const struct sampled_process *process)
{
    size_t live = 0;
    struct stat tasks;

    vector_for_each (thread, &process->threads)
        live += !(*thread)->has_exited;
    return process->must_list_threads || fstatat(process->directory_fd, "task", &tasks, 0) < 0 ||
           tasks.st_nlink != live + 2;
}

/* A server that starts a thread for each request would use up the sampler's time. */
static void search_for_threads(struct sampled_process *process,
                               const struct sampled_thread *creator)
{
    struct sampled_job *job = process->job;
    bool is_limited = process->exited_threads >= MANY_EXITED_THREADS;

    if ((is_limited && !budget_allows(&job->listing_budget, job->sweep_ns)) ||
        !has_new_threads(process))
        return;
    uint64_t began_ns = budget_clock_ns();

    add_new_threads(process, creator);
    if (is_limited)
        budget_charge(&job->listing_budget, began_ns);
}

void sampled_job_search_from(struct sampled_job *job, struct sampled_thread *thread)
{
    struct sampled_process *process = thread->process;
    char text[MAX_CHILDREN_BYTES], *at = text;

    if (process->searched_ns != job->sweep_ns)
        search_for_threads(process, thread);
    process->searched_ns = job->sweep_ns;
    if (!job->has_children_files || !task_read(&thread->files, TASK_CHILDREN, sizeof(text), text))
        return;
    /* A full buffer may end in part of a number, and leave out the newest children. */
    if (strlen(text) > sizeof(text) - sizeof("4194304 ")) {
        job->has_children_files = false;
        return;
    }
    for (uint32_t pid; (pid = (uint32_t)strtoul(at, &at, 10));)
        add_child(job, pid, thread);
}

void sampled_job_search_all(struct sampled_job *job)
{
    AUTO_IDS struct id_list pids = {0};
    struct process_status status;

    list_processes(&pids);
    vector_for_each (pid, &pids.ids) {
        const struct sampled_thread *known = hash_find(job->threads, *pid);

        if (known || !process_read_status(*pid, &status))
            continue;
        const struct sampled_thread *parent = hash_find(job->threads, status.parent_pid);

        if (parent && !parent->has_exited)
            add_child(job, *pid, parent);
    }
}
