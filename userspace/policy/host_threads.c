// SPDX-License-Identifier: BSD-2-Clause
/* Keeps the latest thread, process and rank record of each thread. */
#include "policy/host_threads.h"

#include <stdio.h>

#include "base/os/liveness.h"

#define MAX_ANCESTORS 256
/*
 * A thread with no report for this long may have exited unseen. But an idle thread is rarely
 * reported either, so task_is_gone has to confirm the exit.
 */
#define STALE_AFTER_NS (5 * SECOND)

static void set_text(const char **owned, const char *text)
{
    char *copy = copy_string(text);

    free((char *)*owned);
    *owned = copy;
}

static void thread_destroy(struct host_thread *thread)
{
    free((char *)thread->process.cgroup);
    free((char *)thread->process.script);
    free((char *)thread->rank.job);
    free(thread);
}

static void remove_thread(struct host_threads *host_threads, struct host_thread *thread)
{
    HASH_DEL(host_threads->threads, thread); /* NOLINT(clang-analyzer-*): it loses uthash's list */
    thread_destroy(thread);
}

void host_threads_deinit(struct host_threads *host_threads)
{
    hash_destroy(host_threads->threads, thread_destroy);
}

static void push_thread(struct host_threads *host_threads, const struct record *record)
{
    const struct thread_record *report = &record->thread;
    struct host_thread *thread = hash_find(host_threads->threads, report->tid);

    /*
     * A thread that execs takes over its leader's tid. The old leader's exit may be reported after
     * that, and must then be ignored.
     */
    if (thread && thread->latest.born_ns != report->born_ns && report->event == THREAD_EXIT)
        return;
    if (thread && thread->latest.born_ns != report->born_ns && report->event != THREAD_EXEC)
        remove_thread(host_threads, thread);
    thread = hash_ensure(host_threads->threads, report->tid);
    const struct host_thread *creator = host_threads_find(host_threads, report->parent_tid);

    if (creator && report->event == THREAD_FORK)
        thread->process.parent_pid = creator->latest.pid;
    if (report->event == THREAD_EXEC) {
        thread->process.flags |= PROCESS_HAS_EXECED;
        thread->rank.pid = 0;
        set_text(&thread->process.script, NULL);
    }
    host_threads->switches += sub_sat(report->switches, thread->latest.switches);
    snprintf(thread->name, sizeof(thread->name), "%s", report->name ?: "");
    thread->latest = *report;
    thread->latest.name = thread->name;
    thread->reported_ns = record->time_ns;
    thread->has_exited = report->event == THREAD_EXIT;
}

static void push_process(struct host_threads *host_threads, const struct process_record *report)
{
    struct host_thread *leader = hash_find(host_threads->threads, report->pid);

    if (!leader)
        return;
    /* Keep the first parent: an orphan still belongs to the job that started it. */
    if (!leader->process.parent_pid)
        leader->process.parent_pid = report->parent_pid;
    leader->process.inner_pid = report->inner_pid;
    leader->process.flags = report->flags;
    set_text(&leader->process.cgroup, report->cgroup);
    set_text(&leader->process.script, report->script);
}

static void push_rank(struct host_threads *host_threads, const struct rank_record *report)
{
    struct host_thread *leader = hash_find(host_threads->threads, report->pid);

    if (!leader)
        return;
    leader->rank = (struct rank_record){.pid = report->pid,
                                        .rank = report->rank,
                                        .world_size = report->world_size,
                                        .job = leader->rank.job};
    set_text(&leader->rank.job, report->job);
}

void host_threads_push(struct host_threads *host_threads, const struct record *record)
{
    if (record->kind == RECORD_THREAD)
        push_thread(host_threads, record);
    else if (record->kind == RECORD_PROCESS)
        push_process(host_threads, &record->process);
    else if (record->kind == RECORD_RANK)
        push_rank(host_threads, &record->rank);
}

void host_threads_forget_ended(struct host_threads *host_threads)
{
    uint64_t stale_before_ns = sub_sat(monotonic_ns(), STALE_AFTER_NS);

    hash_for_each (thread, host_threads->threads)
        if (thread->has_exited ||
            (thread->reported_ns < stale_before_ns && task_is_gone(thread->key)))
            remove_thread(host_threads, thread);
}

bool host_threads_is_within(const struct host_threads *host_threads, uint32_t tid, uint32_t pid)
{
    const struct host_thread *thread = host_threads_find(host_threads, tid);
    uint32_t ancestor = thread ? thread->latest.pid : tid;

    for (int depth = 0; ancestor && depth < MAX_ANCESTORS; depth++) {
        if (ancestor == pid)
            return true;
        thread = host_threads_find(host_threads, ancestor);
        ancestor = thread ? thread->process.parent_pid : 0;
    }
    return false;
}

void host_threads_emit_records(const struct host_thread *thread, uint64_t time_ns,
                               record_sink *sink, void *context)
{
    struct record found = {.kind = RECORD_THREAD, .time_ns = time_ns, .thread = thread->latest};
    struct record process = {
        .kind = RECORD_PROCESS, .time_ns = time_ns, .process = thread->process};

    found.thread.event = THREAD_FOUND;
    found.thread.parent_tid = 0;
    sink(context, &found);
    if (thread->key != thread->latest.pid)
        return;
    process.process.pid = thread->key;
    sink(context, &process);
    if (thread->rank.pid)
        sink(context,
             &(struct record){.kind = RECORD_RANK, .time_ns = time_ns, .rank = thread->rank});
}
