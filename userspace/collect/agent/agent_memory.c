// SPDX-License-Identifier: BSD-2-Clause
/* Sorts GPU allocations by time, and writes each device's total as gpu_memory records. */
#include "collect/agent/agent_memory.h"

#include "base/clock.h"
#include "base/hash.h"

#define MAX_ARRIVAL_DELAY_NS SECOND
#define MAX_WAITING_CHANGES 65536
#define MAX_LIVE_ALLOCATIONS 65536
#define MAX_PLAUSIBLE_BYTES (INT64_C(1) << 56)
/*
 * Totals are grouped into windows of this length. Only a window's peak and last total are written.
 */
#define WINDOW_NS (10 * MILLISECOND)

struct live_allocation {
    uint64_t key; /* the allocation's address */
    uint64_t bytes;
    UT_hash_handle hh;
};

void agent_memory_deinit(struct agent_memory *memory)
{
    vector_deinit(&memory->waiting);
    hash_destroy(memory->live, free);
}

static void write_reading(struct agent_memory *memory, uint32_t device, struct reading reading)
{
    uint32_t source = memory->is_late ? GPU_MEMORY_DRIVER_LATE : GPU_MEMORY_DRIVER;
    struct record record = {
        .kind = RECORD_GPU_MEMORY,
        .time_ns = reading.time_ns,
        .gpu_memory = {.pid = memory->pid,
                       .device = device,
                       .source = source,
                       .held_bytes = reading.bytes},
    };

    capture_add(memory->writer, &record);
}

static void close_window_if_due(struct agent_memory *memory, uint32_t device, uint64_t now_ns)
{
    struct device_total *total = &memory->devices[device];

    if (!total->window_start_ns || now_ns < total->window_start_ns + WINDOW_NS)
        return;
    if (total->peak.bytes > total->last.bytes)
        write_reading(memory, device, total->peak);
    write_reading(memory, device, total->last);
    total->window_start_ns = total->peak.bytes = 0;
}

/* Returns the change in the total, counting only memory that was allocated since tracing began. */
static int64_t change_in_late_trace(struct agent_memory *memory,
                                    const struct agent_gpu_allocation *change)
{
    struct live_allocation *live = hash_find(memory->live, change->address);
    int64_t released_bytes = live ? (int64_t)live->bytes : 0;

    if (live) {
        HASH_DEL(memory->live, live);
        free(live);
    }
    if (change->is_release)
        return -released_bytes;
    if (HASH_COUNT(memory->live) == MAX_LIVE_ALLOCATIONS) {
        memory->uncounted++;
        return 0;
    }
    hash_ensure(memory->live, change->address)->bytes = change->bytes;
    return (int64_t)change->bytes - released_bytes;
}

static void apply(struct agent_memory *memory, const struct agent_gpu_allocation *change)
{
    struct device_total *total = &memory->devices[change->device];
    int64_t bytes = (int64_t)change->bytes;

    if (memory->is_late)
        bytes = change_in_late_trace(memory, change);
    else if (change->is_release)
        bytes = -bytes;
    if (!bytes || llabs(total->bytes + bytes) > MAX_PLAUSIBLE_BYTES)
        return;
    close_window_if_due(memory, change->device, change->time_ns);
    /* The total is negative only while an allocation's record is delayed behind a long kernel. */
    total->bytes += bytes;
    total->last = (struct reading){
        .time_ns = max_u64(change->time_ns, total->last.time_ns + 1),
        .bytes = total->bytes > 0 ? (uint64_t)total->bytes : 0,
    };
    if (!total->window_start_ns)
        total->window_start_ns = total->last.time_ns;
    if (total->last.bytes > total->peak.bytes)
        total->peak = total->last;
}

static int compare_times(const void *left, const void *right)
{
    const struct agent_gpu_allocation *a = left, *b = right;

    return COMPARE(a->time_ns, b->time_ns);
}

void agent_memory_flush(struct agent_memory *memory, uint64_t now_ns)
{
    uint64_t due_ns = sub_sat(now_ns, MAX_ARRIVAL_DELAY_NS);

    vector_sort(&memory->waiting, compare_times);
    size_t due = vector_partition(&memory->waiting, change, change->time_ns < due_ns);

    for (size_t i = 0; i < due; i++)
        apply(memory, &memory->waiting.items[i]);
    vector_remove(&memory->waiting, 0, due);
    for (uint32_t device = 0; device < AGENT_MEMORY_DEVICES; device++)
        close_window_if_due(memory, device, due_ns);
}

bool agent_memory_add(struct agent_memory *memory, const struct agent_gpu_allocation *allocation)
{
    if (allocation->device >= AGENT_MEMORY_DEVICES || allocation->bytes > MAX_PLAUSIBLE_BYTES)
        return false;
    if (memory->waiting.count == MAX_WAITING_CHANGES)
        agent_memory_flush(memory, UINT64_MAX);
    vector_push(&memory->waiting, *allocation);
    return true;
}
