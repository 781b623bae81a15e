// SPDX-License-Identifier: BSD-2-Clause
/* Maintains the thread table: ids and their reuse, ancestry, and each thread's sums. */
#include "model/threads.h"

#include "base/hash.h"

#define MAX_ANCESTORS 4096

struct tid_entry {
    uint32_t key;
    struct thread *thread;
    UT_hash_handle hh;
};

void thread_table_deinit(struct thread_table *table)
{
    hash_destroy(table->by_tid, free);
    vector_for_each (thread, &table->all) {
        vector_deinit(&(*thread)->syscalls);
        free(*thread);
    }
    vector_deinit(&table->all);
    string_pool_deinit(&table->names);
}

struct thread *thread_find(const struct thread_table *table, uint32_t tid)
{
    struct thread *newest = table->cache[tid % THREAD_CACHE_SLOTS];

    if (!newest || newest->tid == tid)
        return newest;
    struct tid_entry *entry = hash_find(table->by_tid, tid);

    return entry ? entry->thread : NULL;
}

static struct thread *thread_add(struct thread_table *table, uint32_t tid)
{
    struct tid_entry *entry = hash_ensure(table->by_tid, tid);
    struct thread *thread = allocate(1, sizeof(*thread));

    thread->index = table->all.count;
    thread->tid = tid;
    thread->leader = thread;
    thread->earlier = entry->thread;
    entry->thread = table->cache[tid % THREAD_CACHE_SLOTS] = thread;
    vector_push(&table->all, thread);
    return thread;
}

struct thread *thread_ensure(struct thread_table *table, uint32_t tid, uint32_t pid)
{
    struct thread *thread = thread_find(table, tid) ?: thread_add(table, tid);

    thread->pid = thread->pid ?: pid;
    return thread;
}

/* Whether `other` is the thread or one of its creators. Also true if the chain is too long. */
static bool has_in_ancestry(const struct thread *thread, const struct thread *other)
{
    for (int depth = 0; thread; thread = thread->creator)
        if (thread == other || ++depth > MAX_ANCESTORS)
            return true;
    return false;
}

/* Refuses a creator that would make a cycle, as a forged capture might. */
static void set_creator(struct thread *thread, const struct thread *creator)
{
    if (!thread->creator && !has_in_ancestry(creator, thread))
        thread->creator = creator;
}

static void link_relatives(struct thread_table *table, struct thread *thread,
                           const struct thread_record *record)
{
    const struct thread *creator = thread_find(table, record->parent_tid);

    thread->predates_attach = record->event == THREAD_FOUND;
    /*
     * An attach finds threads in order of id. Ids wrap, so the leader may not have been reported
     * yet.
     */
    if (thread->predates_attach) {
        thread->leader = thread_ensure(table, record->pid, record->pid);
        set_creator(thread, thread->leader);
        return;
    }
    thread->leader = thread_find(table, record->pid) ?: thread;
    if (!creator || creator->index >= thread->index)
        return;
    set_creator(thread, creator);
    thread->cgroup = creator->leader->cgroup;
    thread->script = creator->leader->script;
    thread->is_kernel_thread = creator->is_kernel_thread;
}

struct thread *thread_update(struct thread_table *table, const struct thread_record *record)
{
    struct thread *thread = thread_find(table, record->tid);

    /*
     * When a thread execs it takes the leader's id, and the old leader's exit may be reported
     * later.
     */
    if (thread && thread->earlier && thread->earlier->born_ns == record->born_ns &&
        thread->born_ns != record->born_ns)
        thread = thread->earlier;
    if (!thread || (thread->has_sums && thread->born_ns != record->born_ns))
        thread = thread_add(table, record->tid);

    thread->pid = record->pid;
    thread->name = intern(&table->names, record->name);
    thread->born_ns = record->born_ns;
    thread->has_exited |= record->event == THREAD_EXIT;
    thread->has_execed |= record->event == THREAD_EXEC;
    thread->exit_signal = record->exit_signal;
    if (!thread->has_sums)
        link_relatives(table, thread, record);
    if (record->event == THREAD_EXEC)
        thread->script = NULL;
    thread->allowed_cpus = record->allowed_cpus;
    thread->has_sums = true;
    table->running_ns += record->running_ns - thread->state_ns[STATE_RUNNING];
    thread->state_ns[STATE_RUNNING] = record->running_ns;
    thread->state_ns[STATE_RUNNABLE] = record->runnable_ns;
    thread->state_ns[STATE_BLOCKED] = record->blocked_ns;
    thread->switches = record->switches;
    return thread;
}

void thread_update_process(struct thread_table *table, const struct process_record *record)
{
    struct thread *leader = thread_ensure(table, record->pid, record->pid);
    const struct thread *parent = thread_find(table, record->parent_pid);

    if (parent && leader->predates_attach)
        set_creator(leader, parent);
    leader->has_execed |= (record->flags & PROCESS_HAS_EXECED) != 0;
    leader->is_kernel_thread = record->flags & PROCESS_OF_KERNEL;
    leader->inner_pid = record->inner_pid;
    leader->cgroup = intern(&table->names, record->cgroup);
    leader->script = intern(&table->names, record->script);
}

void thread_update_rank(struct thread_table *table, const struct rank_record *record)
{
    struct thread *leader = thread_ensure(table, record->pid, record->pid);

    leader->has_rank = true;
    leader->rank = *record;
    leader->rank.job = intern(&table->names, record->job);
}

const struct rank_record *thread_rank(const struct thread_table *table, const struct thread *thread)
{
    /* With no probes, `thread->leader` may be the thread itself, so find the leader by pid. */
    const struct thread *leader =
        thread->leader->tid == thread->pid ? thread->leader : thread_find(table, thread->pid);

    return leader && leader->has_rank ? &leader->rank : NULL;
}

bool thread_descends_from(const struct thread *thread, uint32_t pid)
{
    for (const struct thread *ancestor = thread->creator; ancestor; ancestor = ancestor->creator)
        if (ancestor->pid == pid && pid != thread->pid)
            return true;
    return false;
}

void thread_update_syscalls(struct thread_table *table, const struct syscall_sum_record *record)
{
    struct thread *thread = thread_ensure(table, record->tid, 0);
    struct syscall_total total = {
        .name = intern(&table->names, record->name ?: "unknown"),
        .count = record->count,
        .total_ns = record->total_ns,
    };

    vector_for_each (known, &thread->syscalls) {
        if (known->name != total.name)
            continue;
        /* Two reports may race, so the older one may arrive last. */
        if (total.count > known->count)
            *known = total;
        return;
    }
    vector_push(&thread->syscalls, total);
}
