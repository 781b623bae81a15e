// SPDX-License-Identifier: BSD-2-Clause
/* Tracks each process's resident memory through its forks, execs and exit. */
#include "model/host_memory.h"

#include "base/hash.h"

#define MAX_BYTES (UINT64_C(1) << 50) /* caps forged values, so that sums cannot overflow */
#define FORK_TO_EXEC_NS SECOND        /* an exec this soon after a fork resets the figures */

struct memory_entry {
    uint32_t key; /* pid */
    struct memory_process *process;
    UT_hash_handle hh;
};

void host_memory_deinit(struct host_memory *memory)
{
    hash_destroy(memory->by_pid, free);
    vector_for_each (process, &memory->processes)
        free(*process);
    vector_deinit(&memory->processes);
    string_pool_deinit(&memory->names);
}

const struct memory_process *host_memory_find(const struct host_memory *memory, uint32_t pid)
{
    const struct memory_entry *entry = hash_find(memory->by_pid, pid);

    return entry ? entry->process : NULL;
}

static struct memory_process *add_process(struct host_memory *memory, uint32_t pid)
{
    struct memory_process *process = allocate(1, sizeof(*process));

    process->index = memory->processes.count;
    process->pid = pid;
    vector_push(&memory->processes, process);
    hash_ensure(memory->by_pid, pid)->process = process;
    return process;
}

static struct memory_reading apply_reading(struct memory_process *process, enum scope scope,
                                           const struct record *record)
{
    uint64_t resident_bytes = min_u64(record->memory.resident_bytes, MAX_BYTES);
    uint64_t peak_bytes = min_u64(max_u64(record->memory.peak_bytes, resident_bytes), MAX_BYTES);
    /*
     * The kernel's peak is approximate and may dip, but a large drop means that an exec reset it.
     */
    bool has_execed = record->memory.peak_bytes && peak_bytes < process->kernel_peak_bytes / 2;
    bool is_first = !process->start_bytes;

    /* Between a fork and an exec the memory is the parent's, so start again at the exec. */
    if (is_first || (has_execed && record->time_ns - process->period.start_ns < FORK_TO_EXEC_NS)) {
        process->period.start_ns = record->time_ns;
        process->start_bytes = resident_bytes;
        process->peak_bytes = 0;
    }
    if (has_execed)
        process->kernel_peak_bytes = 0;
    /* The first peak counts only if we started the job. Otherwise it may predate the recording. */
    bool is_new_peak = is_first ? scope == SCOPE_COMMAND : peak_bytes > process->kernel_peak_bytes;
    struct memory_reading reading = {
        .time_ns = record->time_ns,
        .resident_bytes = resident_bytes,
        .high_bytes = is_new_peak ? peak_bytes : resident_bytes,
    };

    process->end_bytes = resident_bytes;
    process->peak_bytes = max_u64(process->peak_bytes, reading.high_bytes);
    process->kernel_peak_bytes = max_u64(process->kernel_peak_bytes, peak_bytes);
    return reading;
}

void host_memory_push(struct host_memory *memory, const struct observer *observer,
                      const struct thread_table *threads, enum scope scope,
                      const struct record *record)
{
    const struct memory_record *fields = &record->memory;
    const struct memory_entry *entry = hash_find(memory->by_pid, fields->pid);
    const struct thread *leader = thread_find(threads, fields->pid);
    struct memory_process *process = entry && !entry->process->has_ended ? entry->process : NULL;
    struct memory_reading reading = {.time_ns = record->time_ns};

    if (fields->resident_bytes) {
        if (leader && leader->has_exited) /* the process's other threads are exiting too */
            return;
        process = process ?: add_process(memory, fields->pid);
        reading = apply_reading(process, scope, record);
    }
    if (!process)
        return;
    const struct memory_process *parent = host_memory_find(memory, fields->parent_pid);

    /* A parent must have appeared earlier, so that a forged capture cannot make a cycle. */
    if (parent && parent->index < process->index)
        process->parent = parent;
    if (leader && leader->has_sums)
        process->leader = leader;
    process->name = intern(&memory->names, fields->name) ?: process->name;
    process->period.end_ns = record->time_ns;
    process->has_ended = !fields->resident_bytes;
    NOTIFY(observer, memory, process, &reading);
}

const char *memory_process_name(const struct memory_process *process)
{
    return process->leader ? process->leader->name : process->name;
}

bool memory_process_descends_from(const struct memory_process *process, uint32_t pid)
{
    if (process->leader)
        return thread_descends_from(process->leader, pid);
    for (const struct memory_process *ancestor = process->parent; ancestor;
         ancestor = ancestor->parent)
        if (ancestor->pid == pid && pid != process->pid)
            return true;
    return false;
}
