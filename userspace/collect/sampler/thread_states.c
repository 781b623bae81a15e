// SPDX-License-Identifier: BSD-2-Clause
/* Uses the schedstat and syscall files where the kernel has them, and the status file elsewhere. */
#include "collect/sampler/thread_states.h"

#include <errno.h>

#include "collect/proc/proc_proxy.h"

#define MIN_KILLED_WAIT_NS (50 * MILLISECOND) /* shorter waits are not checked for a kill */

static bool has_gone(void)
{
    return errno == ESRCH || errno == ENOENT;
}

/*
 * With no schedstat, the totals are estimated from the states at two readings. Time that the thread
 * waited for a CPU then counts as running.
 */
static bool estimate_counters(struct sampled_thread *thread, struct task_counters *counters,
                              bool *is_blocked)
{
    char status[4096];

    if (!task_read(&thread->files, TASK_STATUS, sizeof(status), status))
        return false;
    const char *state = strstr(status, "\nState:\t");
    uint64_t half_ns = sub_sat(monotonic_ns(), thread->read_ns ?: thread->born_ns) / 2;

    errno = ESRCH;
    if (!state || strchr("ZX", state[strlen("\nState:\t")]))
        return false;
    *is_blocked = state[strlen("\nState:\t")] != 'R';
    counters->run_ns += (thread->is_blocked ? 0 : half_ns) + (*is_blocked ? 0 : half_ns);
    counters->runs = labelled_number(status, "\nvoluntary_ctxt_switches:");
    if (!thread->read_ns)
        thread->first.runs = thread->cycles.placed.runs = counters->runs;
    return true;
}

void poll_thread(struct sampled_thread *thread)
{
    struct sampled_job *job = thread->process->job;
    struct task_counters counters = thread->counters;
    const struct sampled_wait *wait = &thread->wait;
    bool is_blocked = thread->is_blocked;
    bool is_alive = job->has_schedstat ? task_read_counters(&thread->files, &counters)
                                       : estimate_counters(thread, &counters, &is_blocked);

    if (!is_alive && !has_gone())
        return;
    thread->before_ns = thread->polled_ns;
    thread->polled_ns = job->sweep_ns;
    if (is_alive && thread->is_blocked && is_blocked && counters.runs == thread->counters.runs) {
        thread->read_ns = job->sweep_ns;
        cycle_builder_still_blocked(&thread->cycles, job->sweep_ns);
        return;
    }
    thread->before = thread->counters;
    thread->was_blocked = thread->is_blocked;
    thread->was_working =
        !thread->is_blocked || wait->ender == ENDED_OUTSIDE || wait->ender == ENDED_BY_HOLDER;
    thread->was_relaying = wait->ender == ENDED_BY_CHANNEL || wait->ender == ENDED_BY_CHILD;
    thread->active_ns = job->sweep_ns;
    thread->active_sweeps++;
    vector_push(&job->active, thread);
    thread->has_exited = !is_alive;
    if (!is_alive)
        return;
    thread->counters = counters;
    thread->is_blocked = is_blocked;
    thread->read_ns = monotonic_ns();
}

/* Has the proxy read the syscalls of the active threads at these indexes. */
static void read_calls_by_proxy(struct thread_states *states, const struct sampled_job *job,
                                const size_t *indexes, size_t count)
{
    struct proxy_request request = {.verb = PROXY_READ_SYSCALLS, .count = (uint32_t)count};
    struct proxy_reply reply;

    for (size_t i = 0; i < count; i++) {
        const struct task_files *files = &job->active.items[indexes[i]]->files;

        request.threads[i] = (struct proxy_thread){.pid = files->pid, .tid = files->tid};
    }
    if (!count || !proc_proxy_read_syscalls(&request, &reply))
        return;
    for (size_t i = 0; i < count; i++)
        states->calls.items[indexes[i]] = parse_blocked_call(reply.texts[i]);
}

static void read_calls(struct thread_states *states, const struct sampled_job *job)
{
    size_t indexes[PROXY_MAX_THREADS], count = 0;
    char text[PROXY_TEXT_BYTES];

    for (size_t i = 0; i < job->active.count; i++) {
        struct sampled_thread *thread = job->active.items[i];

        if (thread->has_exited || thread->process->memory_fd < 0)
            continue;
        if (proc_proxy_is_needed())
            indexes[count++] = i;
        else if (task_read(&thread->files, TASK_SYSCALL, sizeof(text), text))
            states->calls.items[i] = parse_blocked_call(text);
        if (count == PROXY_MAX_THREADS) {
            read_calls_by_proxy(states, job, indexes, count);
            count = 0;
        }
    }
    read_calls_by_proxy(states, job, indexes, count);
}

static void settle_state(struct sampled_thread *thread, const struct blocked_call *call)
{
    struct task_counters counters;

    thread->is_blocked = call->state != SYSCALL_RUNNING;
    /* A thread that has exited has no syscall, and no stack pointer. */
    if (call->state == SYSCALL_UNREADABLE || (thread->is_blocked && !call->stack_pointer)) {
        const struct task_stat *stat = sampled_thread_stat(thread);

        thread->has_exited = !stat || stat->state == 'Z' || stat->state == 'X';
        thread->is_blocked = thread->has_exited ? thread->was_blocked : stat->state != 'R';
    }
    /* The thread may have blocked since its totals were read, and even have been woken again. */
    if (thread->is_blocked && !thread->has_exited &&
        task_read_counters(&thread->files, &counters)) {
        thread->is_blocked = counters.runs == thread->counters.runs;
        thread->counters = counters;
        thread->read_ns = monotonic_ns();
    }
}

/* A killed process still runs for a while, to free its memory. Its exit status is already set. */
static void check_if_killed(struct sampled_thread *thread)
{
    bool has_new_wait = thread->is_blocked && !thread->has_exited;

    if (!thread->was_blocked || has_new_wait ||
        thread->wait.seen_ns + MIN_KILLED_WAIT_NS > thread->process->job->sweep_ns)
        return;
    const struct task_stat *stat = sampled_thread_stat(thread);

    thread->wait.was_killed = stat && stat->exit_signal;
}

void read_thread_states(struct thread_states *states, struct sampled_job *job)
{
    states->calls.count = 0;
    while (states->calls.count < job->active.count)
        vector_push(&states->calls, (struct blocked_call){0});
    if (!job->has_schedstat)
        return;
    read_calls(states, job);
    for (size_t i = 0; i < job->active.count; i++) {
        if (!job->active.items[i]->has_exited)
            settle_state(job->active.items[i], &states->calls.items[i]);
        check_if_killed(job->active.items[i]);
    }
}
