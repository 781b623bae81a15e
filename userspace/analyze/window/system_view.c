// SPDX-License-Identifier: BSD-2-Clause
/* Sums CPU use, run-queue delays, slow syscalls and slow files over a host or cgroup. */
#include "analyze/window/system_view.h"

#include "base/text.h"

#define SLOW_CALL_NS (100 * MICROSECOND) /* shorter calls are only sometimes recorded */
#define MAX_SLOW_WORK 65536              /* entries in each table */
/* How many of a thread's latest intervals are checked for idling or delay during one syscall. */
#define CALL_INTERVALS_SEARCHED 4

static void process_destroy(struct process_use *process)
{
    time_totals_deinit(&process->preemptors);
    time_totals_deinit(&process->quotas);
    free(process);
}

void system_view_deinit(struct system_view *view)
{
    hash_destroy(view->processes, process_destroy);
    hash_destroy(view->cgroups, free);
    hash_destroy(view->syscalls, free);
    hash_destroy(view->files, free);
}

static int compare_work(const struct slow_work *a, const struct slow_work *b)
{
    return COMPARE(b->total_ns, a->total_ns);
}

/* NOLINTBEGIN(clang-analyzer-*): the analyser cannot follow uthash's links */

/* Bounds the table. A host may read any number of files, and only the slowest matter. */
static void keep_slower_half(struct slow_work **table)
{
    size_t position = 0;

    HASH_SORT(*table, compare_work);
    hash_for_each (work, *table) {
        if (position++ >= MAX_SLOW_WORK / 2) {
            HASH_DEL(*table, work);
            free(work);
        }
    }
}

/* NOLINTEND(clang-analyzer-*) */

static struct slow_work *work_of(struct slow_work **table, struct slow_work_key key,
                                 const struct thread *thread)
{
    if (HASH_COUNT(*table) == MAX_SLOW_WORK)
        keep_slower_half(table);
    struct slow_work *work = hash_ensure(*table, key);

    work->leader = work->leader ?: thread->leader;
    work->has_other_processes |= work->leader != thread->leader;
    return work;
}

static void set_longest(struct slow_work *work, const struct thread *thread, uint64_t duration_ns,
                        const char *longest_on)
{
    work->leader = thread->leader;
    work->longest_ns = duration_ns;
    work->longest_on = longest_on;
}

static struct process_use *process_of(struct system_view *view, const struct thread *thread)
{
    struct process_use *process = hash_ensure(view->processes, thread->leader->index);

    process->leader = thread->leader;
    return process;
}

static void add_delay(struct system_view *view, struct thread_window *window,
                      const struct thread *thread, const struct interval *interval)
{
    const struct cycle_record *cycle = interval->cycle;
    uint64_t throttled_ns = min_u64(cycle->throttled_ns, period_length(interval->period));

    if (!throttled_ns && !cycle->rival)
        return;
    struct process_use *process = process_of(view, thread);
    const struct thread *preemptor = thread_find(window->threads, cycle->rival_pid);
    bool has_live_name = preemptor && preemptor->name && !preemptor->has_exited;
    const char *name = has_live_name ? preemptor->name : cycle->rival;

    process->usage.throttled_ns += throttled_ns;
    if (throttled_ns)
        time_totals_add(&process->quotas, thread_window_intern(window, cycle->cgroup),
                        cycle->quota_millicpus, throttled_ns);
    if (cycle->rival && throttled_ns < period_length(interval->period))
        time_totals_add(&process->preemptors, thread_window_intern(window, name), cycle->rival_pid,
                        period_length(interval->period) - throttled_ns);
}

/* Whether the thread is only waiting for something to do, as opposed to waiting for slow work. */
static bool is_idling(const struct thread_past *past, const struct past_interval *wait)
{
    const struct wait_reason *reason = wait_reason_of(past, wait);

    if (wait->kind == WAIT_FILE_READ)
        return is_idle_read(reason->syscall, reason->resource);
    if (wait->kind == WAIT_PEER)
        return !is_peer(reason->resource) || is_listed(" accept accept4 ", reason->syscall);
    return wait->kind != WAIT_FILE_WRITE && wait->kind != WAIT_LOCK && wait->kind != WAIT_MEMORY;
}

void system_view_add_interval(struct system_view *view, struct thread_window *window,
                              const struct thread *thread, const struct interval *interval)
{
    if (interval->state == STATE_RUNNABLE)
        add_delay(view, window, thread, interval);
    if (interval->state != STATE_BLOCKED)
        return;
    /* Use the window's copy of the wait, which includes the parts reported before it ended. */
    const struct thread_past *past = thread_recent_past_of(window, thread);
    const struct past_interval *wait = vector_last(&past->intervals);
    const struct wait_reason *reason = wait_reason_of(past, wait);

    if (is_idling(past, wait) || !reason->resource || !strchr(reason->resource, '/'))
        return;
    struct slow_work *file =
        work_of(&view->files, (struct slow_work_key){.name = reason->resource}, thread);

    if (!interval->continues || !file->count)
        file->count++;
    file->total_ns += period_length(interval->period);
    if (period_length(wait->period) > file->longest_ns)
        set_longest(file, thread, period_length(wait->period), reason->syscall);
}

void system_view_add_syscall(struct system_view *view, struct thread_window *window,
                             const struct thread *thread, const struct record *record)
{
    const struct syscall_record *call = &record->syscall;
    const struct thread_past *past = thread_recent_past_of(window, thread);
    uint64_t start_ns = sub_sat(record->time_ns, call->duration_ns), delayed_ns = 0;

    for (size_t i = past->intervals.count, left = CALL_INTERVALS_SEARCHED;
         i-- && left-- && past->intervals.items[i].period.end_ns > start_ns;) {
        const struct past_interval *inside = &past->intervals.items[i];

        if (inside->state == STATE_BLOCKED && is_idling(past, inside))
            return;
        if (inside->state == STATE_RUNNABLE) /* a wait for a CPU is not the call's fault */
            delayed_ns += period_overlap(inside->period, (struct period){start_ns, UINT64_MAX});
    }
    uint64_t duration_ns = sub_sat(call->duration_ns, delayed_ns);
    const char *name = thread_window_intern(window, call->name);

    if (duration_ns < SLOW_CALL_NS || !name)
        return;
    struct slow_work *work =
        work_of(&view->syscalls,
                (struct slow_work_key){.name = name, .program = thread->leader->name}, thread);

    work->count++;
    work->total_ns += duration_ns;
    if (duration_ns > work->longest_ns)
        set_longest(work, thread, duration_ns, thread_window_intern(window, call->resource));
}

static int compare_processes(const struct process_use *a, const struct process_use *b)
{
    if (a->usage.running_ns != b->usage.running_ns)
        return COMPARE(b->usage.running_ns, a->usage.running_ns);
    return COMPARE(a->key, b->key);
}

static int compare_cgroups(const struct cgroup_use *a, const struct cgroup_use *b)
{
    return COMPARE(b->usage.running_ns, a->usage.running_ns);
}

static void add_to_cgroup(struct system_view *view, const struct process_use *process)
{
    struct cgroup_use *cgroup = hash_ensure(view->cgroups, process->leader->cgroup);

    cgroup->processes++;
    cgroup->usage.running_ns += process->usage.running_ns;
    cgroup->usage.runnable_ns += process->usage.runnable_ns;
    cgroup->usage.throttled_ns += process->usage.throttled_ns;
}

void system_view_finish(struct system_view *view, const struct thread_table *threads)
{
    vector_for_each (thread, &threads->all) {
        if (!(*thread)->has_sums)
            continue;
        struct process_use *process = process_of(view, *thread);

        process->threads++;
        process->usage.running_ns += (*thread)->state_ns[STATE_RUNNING];
        process->usage.runnable_ns += (*thread)->state_ns[STATE_RUNNABLE];
        view->running_ns += (*thread)->state_ns[STATE_RUNNING];
    }
    hash_for_each (process, view->processes) {
        time_totals_finish(&process->preemptors);
        time_totals_finish(&process->quotas);
        add_to_cgroup(view, process);
    }
    /* NOLINTBEGIN(clang-analyzer-*) */
    HASH_SORT(view->processes, compare_processes);
    HASH_SORT(view->cgroups, compare_cgroups);
    HASH_SORT(view->syscalls, compare_work);
    HASH_SORT(view->files, compare_work);
    /* NOLINTEND(clang-analyzer-*) */
}

size_t most_delayed_processes(const struct system_view *view, size_t max_count,
                              const struct process_use **found)
{
    size_t count = 0;

    hash_for_each (process, view->processes) {
        size_t slot = count;

        for (; slot && found[slot - 1]->usage.runnable_ns < process->usage.runnable_ns; slot--)
            if (slot < max_count)
                found[slot] = found[slot - 1];
        if (slot < max_count && process->usage.runnable_ns) {
            found[slot] = process;
            if (count < max_count)
                count++;
        }
    }
    return count;
}
