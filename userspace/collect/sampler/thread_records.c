// SPDX-License-Identifier: BSD-2-Clause
/* Joins the builder's cycles with what is known about their waits. */
#include "collect/sampler/thread_records.h"

#include <errno.h>

#include "base/os/syscalls.h"

#define SHORT_WAIT_REACH_NS (2 * SECOND)
#define LONG_WAIT_NS SECOND
#define MAX_CLEAN_UP_NS (15 * SECOND) /* from a signal to the exit that it causes */

static void write_stack_of_wait(const struct sampled_thread *thread, struct period period)
{
    const struct sampled_wait *wait = &thread->wait;
    struct record record = {.kind = RECORD_STACK, .time_ns = period.end_ns};

    record.stack = (struct stack_record){
        .tid = thread->key,
        .trigger = wait->syscall ? TRIGGER_SYSCALL : TRIGGER_FAULT,
        .duration_ns = period_length(period),
        .python = wait->python,
        .flags = wait->is_on_stream ? STACK_ON_STREAM : 0,
        .syscall = wait->syscall,
        .resource = wait->resource,
        .lap = wait->lap,
    };
    capture_add(thread->process->job->writer, &record);
}

/*
 * The size of the writes tells a checkpoint from a log. Single writes are not seen, so all those
 * since the thread last waited to change a file are recorded as one.
 */
static void write_size_of_writes(struct sampled_thread *thread, uint64_t time_ns)
{
    struct record record = {.kind = RECORD_SYSCALL, .time_ns = time_ns};
    char io[512];

    if (!task_read(&thread->files, TASK_IO, sizeof(io), io))
        return;
    uint64_t written_bytes = labelled_number(io, "\nwchar:");

    record.syscall = (struct syscall_record){
        .tid = thread->key,
        .name = "write",
        .result = (int64_t)sub_sat(written_bytes, thread->kernel.written_bytes),
        .resource = thread->wait.resource,
    };
    thread->kernel.written_bytes = written_bytes;
    if (record.syscall.result)
        capture_add(thread->process->job->writer, &record);
}

/* The analysis tells a download from a series of requests by the count of the thread's sends. */
static void write_request_count(struct sampled_thread *thread, uint64_t time_ns)
{
    struct record record = {.kind = RECORD_SYSCALL_SUM, .time_ns = time_ns};

    if (thread->wait.continues_download || !thread->process->job->has_schedstat)
        return;
    record.syscall_sum = (struct syscall_sum_record){
        .tid = thread->key, .name = "sendto", .count = ++thread->requests};
    capture_add(thread->process->job->writer, &record);
}

/* `resumed_ns` is when the thread next had a CPU. */
static void finish_seen_wait(struct sampled_thread *thread, struct period period,
                             uint64_t resumed_ns)
{
    const struct sampled_wait *wait = &thread->wait;

    if (wait->python)
        write_stack_of_wait(thread, period);
    if (wait->inode && !wait->is_on_stream && syscall_has(wait->syscall, SYSCALL_CHANGES_FILES))
        write_size_of_writes(thread, period.end_ns);
    if (wait->was_killed || (period_length(period) >= LONG_WAIT_NS && !wait->has_timed_out)) {
        thread->long_wait = (struct period){period.start_ns, resumed_ns};
        thread->long_wait_syscall = wait->syscall;
    }
    if (wait->was_killed)
        write_interruption(thread, period.end_ns);
    if (wait->has_peer)
        write_request_count(thread, period.end_ns);
    /* The waits that only one sweep saw are a fair sample of those that none saw. */
    if (thread->cycles.blocked_seen_ns == wait->seen_ns) {
        sampled_wait_clear(&thread->short_wait);
        thread->short_wait = *wait;
        thread->short_wait.resource = copy_string(wait->resource);
        thread->short_wait.python = NULL;
    }
}

static void describe_wait(const struct sampled_wait *wait, struct cycle_record *cycle)
{
    cycle->syscall = wait->syscall;
    cycle->resource = wait->resource;
    cycle->flags |= wait->is_on_stream ? CYCLE_ON_STREAM : 0;
    cycle->flags |= wait->is_io ? CYCLE_IOWAIT : 0;
    cycle->flags |= wait->is_stopped ? CYCLE_STOPPED : 0;
    if (cycle->flags & CYCLE_OPEN)
        return;
    cycle->waker_tid = wait->waker_tid;
    /* A page fault that reads nothing waits for a lock, which a thread releases. */
    if (wait->waker_tid || (!wait->syscall && !wait->is_io))
        cycle->wake_context = WAKE_TASK;
    else if (wait->has_timed_out || (wait->ender == ENDED_OUTSIDE && !wait->has_peer))
        cycle->wake_context = WAKE_HARDIRQ;
}

static void write_cycle(struct sampled_thread *thread, const struct built_cycle *built,
                        enum cycle_flag flags)
{
    struct record record = {.kind = RECORD_CYCLE, .time_ns = built->end_ns};
    struct cycle_record *cycle = &record.cycle;

    *cycle = (struct cycle_record){
        .tid = thread->key,
        .cpu = thread->stat.cpu,
        .running_ns = built->running_ns,
        .blocked_ns = built->blocked_ns,
        .runnable_ns = built->runnable_ns,
        .flags = flags,
    };
    if (built->runnable_ns) {
        cycle->throttled_ns = (uint64_t)((double)built->runnable_ns * built->delay.throttled_share);
        cycle->cgroup = cycle->throttled_ns ? built->delay.cgroup : NULL;
        cycle->quota_millicpus = cycle->throttled_ns ? built->delay.quota_millicpus : 0;
        cycle->rival = built->delay.preemptor;
        cycle->rival_pid = built->delay.preemptor_pid;
        cycle->rival_tid = built->delay.preemptor_tid;
    }
    if (built->was_seen)
        describe_wait(&thread->wait, cycle);
    else if (built->blocked_ns && thread->short_wait.seen_ns + SHORT_WAIT_REACH_NS > built->end_ns)
        describe_wait(&thread->short_wait, cycle);
    else if (built->blocked_ns)
        cycle->syscall = SYSCALL_NAME_UNKNOWN;
    capture_add(thread->process->job->writer, &record);
}

void write_built_cycle(void *context, const struct built_cycle *cycle)
{
    struct sampled_thread *thread = context;
    uint64_t woken_ns = cycle->end_ns - cycle->runnable_ns;

    write_cycle(thread, cycle, 0);
    if (cycle->was_seen)
        finish_seen_wait(thread, (struct period){woken_ns - cycle->blocked_ns, woken_ns},
                         cycle->end_ns);
}

void write_open_cycle(struct sampled_thread *thread)
{
    struct built_cycle open;

    if (cycle_builder_flush(&thread->cycles, &open))
        write_cycle(thread, &open, CYCLE_OPEN);
}

void write_last_cycles(struct sampled_thread *thread)
{
    struct reading last = {.time_ns = thread->exited_ns, .counters = thread->counters};

    /* The last totals went with the thread, so assume that it kept its state to the end. */
    if (!thread->is_blocked)
        last.counters.run_ns += sub_sat(thread->exited_ns, thread->read_ns ?: thread->born_ns);
    cycle_builder_add(&thread->cycles, &last);
    write_open_cycle(thread);
}

void write_interruption(struct sampled_thread *thread, uint64_t time_ns)
{
    struct period wait = thread->long_wait;
    /* Just after the wait's own records, which the analysis must have seen first. */
    struct record record = {.kind = RECORD_SYSCALL, .time_ns = wait.end_ns + 1};

    if (!thread->long_wait_syscall || wait.end_ns + MAX_CLEAN_UP_NS < time_ns)
        return;
    record.syscall = (struct syscall_record){
        .tid = thread->key,
        .name = take(thread->long_wait_syscall),
        .duration_ns = period_length(wait),
        .result = -EINTR,
    };
    capture_add(thread->process->job->writer, &record);
}
