// SPDX-License-Identifier: BSD-2-Clause
/* The order of work in a sweep, and in the tick of each second. */
#include "collect/sampler/sampler.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>

#include "base/text.h"
#include "collect/proc/proc_proxy.h"
#include "collect/proc/scope.h"
#include "collect/sampler/cpu_delays.h"
#include "collect/sampler/sampled_stacks.h"
#include "collect/sampler/sweep_rate.h"
#include "collect/sampler/thread_records.h"
#include "collect/sampler/thread_states.h"
#include "collect/sampler/wakers.h"

/* A thread that has not run for this long is idle. Each sweep polls only some idle threads. */
#define IDLE_NS SECOND
#define IDLE_POLLS_PER_SWEEP 16
#define MIN_IDLE_STRIDE 8
/* When a wait this long ends, its waker may be an idle thread, so this many more are polled. */
#define LONG_WAIT_NS (100 * MILLISECOND)
#define MAX_EXTRA_POLLS 256

#define SEARCH_PERIOD_NS (200 * MILLISECOND) /* for new tasks, even if the host reports none */
#define YOUNG_NS (200 * MILLISECOND)         /* a process this young may be about to exec */
#define MARK_TIMEOUT_NS (5 * SECOND)         /* after this, sample densely again */
#define MAX_QUICK_SWEEPS 3                   /* in a row; see poll_main_threads */
#define UNFINISHED_WAIT_NS (500 * MILLISECOND)
#define PERMIT_TIMEOUT_NS SECOND
#define MAX_SWITCH_LOGS 32
#define MAX_INFERRED_WAKERS 64 /* in a sweep, besides those of main threads */
#define MAX_HINTS 4096
#define DATALOADER_RANGE "enumerate(DataLoader)#"

struct sampler {
    struct sampled_job job;
    struct sampler_settings settings;
    struct thread_states states;
    struct sampled_stacks stacks;
    struct socket_peers peers;
    struct cpu_delays delays;
    struct time_budget channel_budget;
    struct time_budget search_budget;
    struct sweep_rate rate;
    uint64_t attach_by_ns; /* see attach_if_permitted; 0 once attached */
    uint64_t due_ns;
    uint64_t sweeps;
    uint64_t full_sweeps;
    uint64_t full_sweep_ns; /* the start of the latest sweep of all the threads */
    unsigned quick_sweeps;  /* since then */
    uint64_t marked_ns;     /* the time of the latest mark of a step */
    size_t idle_threads;
    int load_fd;         /* /proc/loadavg, which ends in the host's newest task's id */
    uint64_t newest_tid; /* that id, at the previous sweep */
    uint64_t searched_ns;
    bool has_fetched; /* since the job last made an iterator */
    bool must_search_again;
    bool is_perf_refused;
    bool has_warned;
    bool is_finished;
};

DEFINE_GUARD(struct sampler *, sampler_destroy)

static struct error *explain_refusal(const struct sampler *sampler, uint32_t pid)
{
    struct process_status status = {0};
    int scope = yama_ptrace_scope();

    if (scope == 1 && sampler->settings.scope->kind == SCOPE_CALLER)
        return error_new("kernel.yama.ptrace_scope is 1, and process %u began before the recording "
                         "or did not import stallplane (start the job with `stallplane record -- "
                         "COMMAND`)",
                         pid);
    if (process_read_status(pid, &status) && status.owner != geteuid())
        return error_new("process %u belongs to another user, or has privileges (run stallplane as "
                         "that user, or as root)",
                         pid);
    if (scope == 1)
        return error_new("kernel.yama.ptrace_scope is 1, so only a parent may read process %u "
                         "(start the job with `stallplane record -- COMMAND`, or call "
                         "stallplane.start() in it)",
                         pid);
    if (scope > 1)
        return error_new("kernel.yama.ptrace_scope is %d, so this user may not read process %u "
                         "(`stallplane record -- COMMAND` still finds the steps)",
                         scope, pid);
    return error_new("the kernel does not let this user read process %u (start the job with "
                     "`stallplane record -- COMMAND`)",
                     pid);
}

static struct error *attach(struct sampler *sampler)
{
    const struct scope_request *scope = sampler->settings.scope;
    AUTO_IDS struct id_list pids = {0};

    scope_list(scope, &pids);
    vector_for_each (pid, &pids.ids)
        sampled_job_attach(&sampler->job, *pid);
    /* A caller has its own marks, so its recording is worth making even without its memory. */
    for (size_t i = 0; scope->kind != SCOPE_CALLER && i < scope->pid_count; i++) {
        const struct sampled_process *process = hash_find(sampler->job.processes, scope->pids[i]);

        if (!process)
            return error_new("process %u has ended, or /proc hides it from this user",
                             scope->pids[i]);
        if (process->is_unreadable)
            return explain_refusal(sampler, scope->pids[i]);
    }
    return NULL;
}

struct error *sampler_create(const struct sampler_settings *settings, struct capture_writer *writer,
                             struct sampler **out)
{
    CLEANUP(sampler_destroy_indirect) struct sampler *sampler = allocate(1, sizeof(*sampler));
    struct error *error = NULL;

    sampler->settings = *settings;
    /* A filter may kill at perf_event_open, and the sampler can do without it. */
    sampler->is_perf_refused = prctl(PR_GET_SECCOMP) > 0;
    sampler->load_fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
    sampler->job = (struct sampled_job){
        .writer = writer,
        .ranks = settings->ranks,
        .client_pid = settings->client_pid,
        .on_cycle = write_built_cycle,
    };
    sampled_job_init(&sampler->job);
    sampler->stacks.names.spaces = &sampler->job.spaces;
    sampler->stacks.names.writer = writer;
    if (settings->scope->kind == SCOPE_COMMAND)
        sampled_job_add_command(&sampler->job, settings->scope->pids[0]);
    else if (settings->scope->kind == SCOPE_CALLER && yama_ptrace_scope() == 1)
        sampler->attach_by_ns = monotonic_ns() + PERMIT_TIMEOUT_NS;
    else
        error = attach(sampler);
    if (error)
        return error;
    sweep_rate_init(&sampler->rate, settings->level, monotonic_ns(), budget_clock_ns());
    *out = take(sampler);
    return NULL;
}

void sampler_destroy(struct sampler *sampler)
{
    sampled_job_deinit(&sampler->job);
    user_stacks_deinit(&sampler->stacks.names);
    cpu_delays_deinit(&sampler->delays);
    vector_deinit(&sampler->states.calls);
    close_indirect(&sampler->load_fd);
    free(sampler);
}

void sampler_describe(const struct sampler *sampler, struct start_record *start)
{
    start->sample_period_ns = SPARSE_SWEEP_NS;
    start->lacks_scheduler_totals = !sampler->job.has_schedstat;
}

char *sampler_script(struct sampler *sampler, uint32_t pid)
{
    return address_spaces_script(&sampler->job.spaces, pid);
}

uint64_t sampler_due_ns(const struct sampler *sampler)
{
    return sampler->due_ns;
}

/* A thread that blocks while it fetches a batch, and only briefly, is rarely caught doing so. */
static void hint_at_fetch(struct sampled_thread *thread, const struct record *record)
{
    const struct mark_record *mark = &record->mark;
    __auto_type hints = &thread->cycles.hints;
    bool is_fetching = hints->count && vector_last(hints)->end_ns == UINT64_MAX;
    bool begins = mark->kind == MARK_INPUT_BEGIN || mark->kind == MARK_FETCH_BEGIN ||
                  (mark->kind == MARK_PUSH && starts_with(mark->name ?: "", DATALOADER_RANGE));
    bool ends = mark->kind == MARK_INPUT_END || mark->kind == MARK_FETCH_END ||
                (mark->kind == MARK_POP && mark->key == thread->fetch_key);

    if (begins && !is_fetching && hints->count < MAX_HINTS) {
        thread->fetch_key = mark->key;
        vector_push(hints, (struct period){.start_ns = record->time_ns, .end_ns = UINT64_MAX});
    } else if (ends && is_fetching) {
        vector_last(hints)->end_ns = record->time_ns;
    }
}

void sampler_on_mark(struct sampler *sampler, const struct record *mark, bool begins_step)
{
    struct sampled_thread *thread = hash_find(sampler->job.threads, mark->mark.tid);
    uint32_t kind = mark->mark.kind;

    /* An iterator that gives one batch, as for each call of Keras's predict, marks no loop. */
    if (begins_step || kind == MARK_BACKWARD || (kind == MARK_FETCH_END && sampler->has_fetched))
        sampler->marked_ns = mark->time_ns;
    if (kind == MARK_NEW_ITERATOR || kind == MARK_FETCH_END)
        sampler->has_fetched = kind == MARK_FETCH_END;
    if (thread && !thread->switches.ring)
        hint_at_fetch(thread, mark);
}

void sampler_on_agent(struct sampler *sampler, uint32_t pid)
{
    struct sampled_process *process = hash_find(sampler->job.processes, pid);

    if (process && process->is_unreadable)
        sampled_process_open_memory(process);
}

static bool is_idle(const struct sampled_thread *thread, uint64_t now_ns)
{
    return thread->is_blocked && thread->active_ns + IDLE_NS < now_ns && !is_main_thread(thread);
}

static bool has_long_wait_ended(const struct sampled_job *job)
{
    vector_for_each (thread, &job->active)
        if ((*thread)->was_blocked && (*thread)->wait.ender > ENDED_BY_HOLDER &&
            (*thread)->wait.seen_ns + LONG_WAIT_NS < job->sweep_ns)
            return true;
    return false;
}

/* Steps are inferred from a Python program's main thread, and not from a forked worker's. */
static bool may_run_steps(const struct sampled_thread *thread)
{
    return is_main_thread(thread) && thread->process->has_own_environment &&
           sampled_process_python(thread->process);
}

/*
 * Inferring short steps takes many samples of the main thread. While that thread is simply running,
 * the other threads explain nothing, so most sweeps leave them out. Returns whether this one may.
 */
static bool poll_main_threads(struct sampler *sampler)
{
    bool is_any_running = false, has_any_waited = false;

    hash_for_each (process, sampler->job.processes) {
        struct sampled_thread *thread = process->threads.items[0];

        if (thread->has_exited || !may_run_steps(thread))
            continue;
        poll_thread(thread);
        if (!is_active(thread))
            continue;
        is_any_running = true;
        has_any_waited |= thread->was_blocked || thread->has_exited ||
                          thread->counters.queued_ns > thread->before.queued_ns + MILLISECOND;
    }
    return is_any_running && !has_any_waited && sampler->quick_sweeps < MAX_QUICK_SWEEPS;
}

static void poll_threads(struct sampler *sampler)
{
    struct sampled_job *job = &sampler->job;
    size_t stride = max_u64(sampler->idle_threads / IDLE_POLLS_PER_SWEEP, MIN_IDLE_STRIDE);

    sampler->idle_threads = 0;
    hash_for_each (thread, job->threads) {
        if (thread->has_exited || thread->polled_ns == job->sweep_ns)
            continue;
        bool may_skip = is_idle(thread, job->sweep_ns) && !sampler->is_finished;

        sampler->idle_threads += may_skip;
        if (!may_skip || (thread->key + sampler->full_sweeps) % stride == 0)
            poll_thread(thread);
    }
    if (sampler->idle_threads > MAX_EXTRA_POLLS || !has_long_wait_ended(job))
        return;
    hash_for_each (thread, job->threads)
        if (!thread->has_exited && thread->polled_ns != job->sweep_ns)
            poll_thread(thread);
}

/* Whether any task on the host has been created since the last call. True if that is not known. */
static bool may_have_new_tasks(struct sampler *sampler)
{
    char text[128];
    ssize_t length = pread(sampler->load_fd, text, sizeof(text) - 1, 0);
    uint64_t before = sampler->newest_tid;

    text[length > 0 ? length : 0] = '\0';
    sampler->newest_tid = strtoull(strrchr(text, ' ') ?: "", NULL, 10);
    return !sampler->newest_tid || sampler->newest_tid != before;
}

static void find_new_tasks(struct sampler *sampler)
{
    struct sampled_job *job = &sampler->job;
    bool is_due = job->sweep_ns > sampler->searched_ns + SEARCH_PERIOD_NS;
    bool has_news = may_have_new_tasks(sampler) || sampler->must_search_again;

    /* A task's id is given out a moment before the task can be listed. */
    sampler->must_search_again = has_news && !sampler->must_search_again;
    if (!has_news && !is_due)
        return;
    sampler->searched_ns = job->sweep_ns;
    /* gVisor's CPU clock is too coarse for the budget, and its sandbox has few processes. */
    if (!job->has_children_files && ((is_due && !job->has_schedstat) ||
                                     budget_allows(&sampler->search_budget, job->sweep_ns))) {
        uint64_t began_ns = budget_clock_ns();

        sampled_job_search_all(job);
        budget_charge(&sampler->search_budget, began_ns);
    }
    /* New threads join the end of the table, so they are polled and searched in turn. */
    for (struct sampled_thread *thread = job->threads; thread; thread = thread->hh.next) {
        if (!thread->active_ns)
            poll_thread(thread);
        if (!thread->has_exited && thread->active_ns + SEARCH_PERIOD_NS > job->sweep_ns &&
            (is_due || thread->active_ns >= job->previous_sweep_ns))
            sampled_job_search_from(job, thread);
    }
}

static bool can_take_stack(const struct sampled_thread *thread)
{
    return thread->polled_ns == thread->process->job->sweep_ns && !thread->has_exited &&
           !(thread->is_blocked && thread->wait.has_stack);
}

static bool needs_every_stack(const struct sampler *sampler, const struct sampled_thread *thread)
{
    /* A wait with no known syscall needs its stack, to tell who can end it. */
    if (thread->is_blocked && !sampler->job.has_schedstat)
        return true;
    return sampler->rate.is_dense && may_run_steps(thread);
}

static void take_stack(struct sampler *sampler, struct sampled_thread *thread)
{
    thread->stack_ns = sampler->job.sweep_ns;
    if (thread->is_blocked)
        take_wait_stack(&sampler->stacks, thread);
    else
        take_cpu_sample(&sampler->stacks, thread);
}

static void take_stacks(struct sampler *sampler)
{
    const struct sampled_job *job = &sampler->job;
    uint64_t began_ns = 0;

    vector_for_each (thread, &job->active)
        if (can_take_stack(*thread) && needs_every_stack(sampler, *thread))
            take_stack(sampler, *thread);
    if (sampler->quick_sweeps)
        return;
    hash_for_each (thread, job->threads) {
        if (!can_take_stack(thread) ||
            job->sweep_ns <= thread->stack_ns + sampler->rate.stack_spacing_ns)
            continue;
        began_ns = began_ns ?: budget_clock_ns();
        take_stack(sampler, thread);
    }
    if (began_ns)
        sampler->rate.stack_cpu_ns += budget_clock_ns() - began_ns;
}

static void warn_if_unreadable(struct sampler *sampler, const struct sampled_process *process)
{
    if (!process->is_unreadable || sampler->has_warned ||
        process->exec_ns + YOUNG_NS > sampler->job.sweep_ns)
        return;
    AUTO_ERROR struct error *error = explain_refusal(sampler, process->key);

    sampler->has_warned = true;
    capture_notice(sampler->job.writer,
                   "Some processes have no stacks, and no reasons for their waits: %s.",
                   error->message);
}

static void handle_exit(struct sampler *sampler, struct sampled_thread *thread)
{
    bool was_cut_short = thread->is_blocked && thread->wait.python && !thread->wait.has_timed_out;

    /* After any wait that this exit ended, so that the analysis still knows the waker then. */
    thread->exited_ns = monotonic_ns();
    thread->process->must_list_threads = true;
    /* Until now, a caller's child could still have permitted the sampler to read it. */
    if (is_main_thread(thread) && sampler->settings.scope->kind == SCOPE_CALLER)
        warn_if_unreadable(sampler, thread->process);
    thread->process->exited_threads++;
    write_last_cycles(thread);
    task_files_deinit(&thread->files);
    switch_log_close(&thread->switches);
    /*
     * Python takes several sweeps to shut down. So a process that vanished in a wait was killed.
     * For the command itself, the client knows.
     */
    if (was_cut_short && is_main_thread(thread) && thread->long_wait.end_ns > thread->before_ns &&
        (sampler->settings.scope->kind != SCOPE_COMMAND ||
         thread->key != sampler->settings.scope->pids[0]))
        write_interruption(thread, thread->exited_ns);
}

static void add_reading(struct sampler *sampler, struct sampled_thread *thread,
                        const struct blocked_call *call)
{
    struct reading reading = {
        .time_ns = thread->read_ns,
        .counters = thread->counters,
        .is_blocked = thread->is_blocked,
        .delay = explain_delay(&sampler->delays, thread),
    };

    switch_log_drain(&thread->switches, &thread->cycles);
    cycle_builder_add(&thread->cycles, &reading);
    uint64_t lock = thread->was_blocked && is_for_file_lock(&thread->wait) ? thread->wait.inode : 0;

    if (thread->is_blocked) {
        sampled_wait_clear(&thread->wait);
        describe_sampled_wait(thread, call, &sampler->peers);
        find_gil_holder(&sampler->stacks, thread);
    }
    /* A release may wake all the waiters, and those that lose wait again. */
    if (lock && !(thread->is_blocked && is_for_file_lock(&thread->wait)))
        note_lock_acquired(&sampler->stacks, thread, lock);
}

static void check_programs(struct sampled_job *job)
{
    vector_for_each (each, &job->active) {
        struct sampled_thread *thread = *each;
        struct sampled_process *process = thread->process;

        /* A thread that runs has its `stat` read anyway, and only such a thread can exec. */
        if (is_main_thread(thread) &&
            (process->exec_ns + YOUNG_NS > job->sweep_ns || process->memory_fd < 0 ||
             !sampled_process_python(process) || process->checked_ns + YOUNG_NS < job->sweep_ns)) {
            process->checked_ns = job->sweep_ns;
            sampled_process_check_program(process);
        }
    }
}

/* Under Yama, the caller permits its recorder to read it only once the recorder has answered. */
static void attach_if_permitted(struct sampler *sampler)
{
    AUTO_CLOSE int memory_fd = process_open_memory(sampler->settings.scope->pids[0]);

    if (memory_fd < 0 && monotonic_ns() < sampler->attach_by_ns)
        return;
    sampler->attach_by_ns = 0;
    error_destroy(attach(sampler));
}

/* Each inference looks at all the threads, so there is a limit for when thousands wake at once. */
static void infer_wakers(struct sampler *sampler)
{
    size_t count = 0;

    vector_for_each (thread, &sampler->job.active) {
        if (!(*thread)->was_blocked)
            continue;
        if (is_for_file_lock(&(*thread)->wait))
            assign_lock_holder(&sampler->stacks, *thread);
        else if (is_main_thread(*thread) || count++ < MAX_INFERRED_WAKERS)
            infer_waker(*thread, &sampler->channel_budget);
    }
}

static bool only_imports(const struct sampled_job *job)
{
    bool is_importing = false;

    vector_for_each (thread, &job->active) {
        if (!may_run_steps(*thread))
            continue;
        if (!(*thread)->is_importing)
            return false;
        is_importing = true;
    }
    return is_importing;
}

void sampler_sweep(struct sampler *sampler)
{
    struct sampled_job *job = &sampler->job;
    uint64_t began_cpu_ns = budget_clock_ns();

    if (sampler->attach_by_ns)
        attach_if_permitted(sampler);
    job->previous_sweep_ns = sampler->full_sweep_ns ?: job->sweep_ns;
    job->sweep_ns = monotonic_ns();
    job->active.count = 0;
    sampler->sweeps++;
    if (sampler->rate.is_dense && !sampler->is_finished && poll_main_threads(sampler)) {
        sampler->quick_sweeps++;
    } else {
        sampler->quick_sweeps = 0;
        sampler->full_sweeps++;
        sampler->full_sweep_ns = job->sweep_ns;
        poll_threads(sampler);
        find_new_tasks(sampler);
        check_programs(job);
    }
    read_thread_states(&sampler->states, job);
    infer_wakers(sampler);
    for (size_t i = 0; i < job->active.count; i++)
        if (!job->active.items[i]->has_exited)
            add_reading(sampler, job->active.items[i], &sampler->states.calls.items[i]);
    take_stacks(sampler);
    /* A lookup is slow, so it comes last, when it cannot make a stack late. */
    vector_for_each (thread, &job->active) {
        if ((*thread)->has_exited)
            handle_exit(sampler, *thread);
        else if ((*thread)->is_blocked && is_for_file_lock(&(*thread)->wait))
            look_up_lock_holder(&sampler->stacks, *thread);
    }

    sampler->rate.is_dense =
        sampler->settings.samples_densely || sampler->marked_ns + MARK_TIMEOUT_NS < job->sweep_ns;
    sampler->rate.threads = HASH_COUNT(job->threads);
    sampler->rate.is_importing = sampler->rate.is_dense && only_imports(job);
    sweep_rate_adjust(&sampler->rate, job->sweep_ns, began_cpu_ns, budget_clock_ns());
    /* Vary the period, or the sweeps could keep in step with the job's loop. */
    uint64_t period_ns = sampler->rate.period_ns;

    sampler->due_ns =
        job->sweep_ns + period_ns / 4 * 3 + hash_mix(job->sweep_ns, 0) % (period_ns / 2);
}

/* A log slows each of its thread's switches a little, so only Python's main threads get one. */
static void open_switch_logs(struct sampler *sampler)
{
    size_t count = 0;

    hash_for_each (process, sampler->job.processes) {
        struct sampled_thread *thread = process->threads.items[0];

        if (thread->has_exited || !sampled_process_python(process) || sampler->is_perf_refused ||
            ++count > MAX_SWITCH_LOGS || thread->switches.ring)
            continue;
        int failure = switch_log_open(&thread->switches, thread->key);

        sampler->is_perf_refused = failure && failure != ESRCH;
        if (!failure)
            thread->cycles.hints.count = 0;
    }
}

static void report_thread(struct sampler *sampler, struct sampled_thread *thread, uint64_t now_ns)
{
    /* A thread in a long wait is reported until that wait is old enough to count as a hang. */
    bool is_recent = thread->active_ns + 3 * SECOND > now_ns && is_main_thread(thread);
    bool is_unreported = thread->is_blocked && !thread->wait.is_reported &&
                         thread->wait.seen_ns + UNFINISHED_WAIT_NS < now_ns;

    if (thread->active_ns > thread->reported_ns || is_recent || sampler->is_finished) {
        if (thread->is_blocked || sampler->is_finished)
            write_open_cycle(thread);
        sampled_thread_write(thread, THREAD_STATUS, 0, now_ns);
        thread->reported_ns = now_ns;
    } else if (is_unreported || is_main_thread(thread)) {
        write_open_cycle(thread);
    }
    if (is_unreported || (thread->is_blocked && sampler->is_finished))
        write_unfinished_wait(&sampler->stacks, thread);
}

void sampler_tick(struct sampler *sampler, struct tick_record *tick)
{
    struct sampled_job *job = &sampler->job;
    uint64_t now_ns = monotonic_ns();

    hash_for_each (thread, job->threads) {
        if (!thread->has_exited) {
            report_thread(sampler, thread, now_ns);
        } else if (sampler->is_finished || thread->exited_ns + SECOND < now_ns) {
            /* An exit is held back, because sampler_finish may yet learn of a signal. */
            sampled_thread_write(thread, THREAD_EXIT, 0, thread->exited_ns);
            sampled_thread_forget(thread);
        }
    }
    job->active.count = 0;
    hash_for_each (process, job->processes) {
        if (process->threads.items[0]->has_exited)
            continue;
        if (sampler->is_finished || sampler->settings.scope->kind != SCOPE_CALLER)
            warn_if_unreadable(sampler, process);
        if (process->has_own_environment)
            rank_source_update(job->ranks, process->key, sampled_process_python(process) != NULL);
    }
    address_spaces_forget_ended(&job->spaces, now_ns);
    if (job->has_schedstat)
        open_switch_logs(sampler);
    tick->sweeps = sampler->sweeps;
}

void sampler_finish(struct sampler *sampler, uint32_t signal)
{
    sampler->is_finished = true;
    sampler_sweep(sampler);
    hash_for_each (thread, sampler->job.threads) {
        if (!signal || !thread->has_exited)
            continue;
        write_interruption(thread, thread->exited_ns);
        if (thread->process->key == sampler->settings.scope->pids[0])
            thread->exit_signal = signal;
    }
}
