// SPDX-License-Identifier: BSD-2-Clause
#include "model/gpu.h"

#include "base/hash.h"

#define JOIN_DELAY_NS SECOND
/*
 * Correlation ids wrap within hours, and forgetting launches keeps them apart. Some are never
 * answered, such as those captured into a graph; one graph launch is answered many times.
 */
#define UNANSWERED_NS (60 * SECOND)
#define ANSWERED_NS (5 * SECOND)
#define MAX_DEVICES 256
#define BUSY_MEMORY_NS (20 * SECOND) /* a longer kernel gets credit for gaps only this far back */

struct launch {
    uint64_t key; /* pid and correlation id */
    const struct thread *thread;
    struct period call;
    uint64_t last_heard_ns;
    UT_hash_handle hh;
};

void gpu_deinit(struct gpu *gpu)
{
    vector_for_each (device, &gpu->devices)
        period_set_deinit(&device->recently_busy);
    vector_deinit(&gpu->devices);
    vector_deinit(&gpu->processes);
    vector_deinit(&gpu->waiting_ops);
    hash_destroy(gpu->unanswered, free);
    hash_destroy(gpu->answered, free);
    string_pool_deinit(&gpu->strings);
}

static struct gpu_process *find_process(const struct gpu *gpu, uint32_t pid)
{
    for (size_t i = gpu->processes.count; i--;)
        if (gpu->processes.items[i].pid == pid)
            return &gpu->processes.items[i];
    return NULL;
}

const struct gpu_process *gpu_find_process(const struct gpu *gpu, uint32_t pid)
{
    return find_process(gpu, pid);
}

static struct gpu_process *ensure_process(struct gpu *gpu, uint32_t pid)
{
    if (!find_process(gpu, pid))
        vector_push(&gpu->processes, (struct gpu_process){.pid = pid});
    return find_process(gpu, pid);
}

static void note_tracing(struct gpu_process *process, uint64_t time_ns)
{
    if (!process->was_traced)
        process->traced = (struct period){time_ns, UINT64_MAX};
    process->was_traced = true;
    process->last_record_ns = time_ns;
}

static void keep_status(struct gpu *gpu, const struct record *record)
{
    struct gpu_process *process = ensure_process(gpu, record->gpu_status.pid);

    process->state = record->gpu_status.state;
    process->detail = intern(&gpu->strings, record->gpu_status.detail);
    if (process->state == GPU_TRACING) {
        note_tracing(process, record->time_ns);
        process->traced.end_ns = UINT64_MAX;
    } else if (process->state == GPU_CUT_SHORT) {
        process->traced.end_ns = process->last_record_ns;
    } else if (process->state == GPU_UNAVAILABLE) {
        process->was_traced = false;
    }
}

static int compare_devices(const void *left, const void *right)
{
    return COMPARE(((const struct gpu_device *)left)->id, ((const struct gpu_device *)right)->id);
}

static struct gpu_device *ensure_device(struct gpu *gpu, uint32_t id)
{
    size_t index = vector_partition(&gpu->devices, device, device->id < id);

    if (index == gpu->devices.count || gpu->devices.items[index].id != id) {
        vector_push(&gpu->devices, (struct gpu_device){.id = id});
        vector_sort(&gpu->devices, compare_devices);
    }
    return &gpu->devices.items[index];
}

static void keep_device(struct gpu *gpu, struct gpu_device_record properties)
{
    properties.name = intern(&gpu->strings, properties.name);
    properties.uuid = intern(&gpu->strings, properties.uuid);
    ensure_device(gpu, properties.device)->properties = properties;
}

static void keep_launch(struct gpu *gpu, const struct thread *thread, const struct record *record)
{
    struct period call = {excess(record->time_ns, record->gpu_call.duration_ns), record->time_ns};
    struct launch *launch =
        hash_ensure(gpu->unanswered, pair_key(record->gpu_call.pid, record->gpu_call.correlation));

    /* A driver call under a runtime call has its id, and ends first. The outer one is kept. */
    launch->thread = thread;
    launch->call = call;
    launch->last_heard_ns = call.end_ns;
}

void gpu_push(struct gpu *gpu, const struct thread *thread, const struct record *record)
{
    if (record->kind == RECORD_GPU_STATUS) {
        keep_status(gpu, record);
    } else if (record->kind == RECORD_GPU_DEVICE && record->gpu_device.device < MAX_DEVICES) {
        keep_device(gpu, record->gpu_device);
    } else if (record->kind == RECORD_GPU_CALL && record->gpu_call.kind == GPU_CALL_LAUNCH &&
               record->gpu_call.correlation) {
        keep_launch(gpu, thread, record);
    } else if (record->kind == RECORD_GPU_OP && record->gpu_op.device < MAX_DEVICES) {
        note_tracing(ensure_process(gpu, record->gpu_op.pid), record->time_ns);
        vector_push(&gpu->waiting_ops, *record);
        vector_last(&gpu->waiting_ops)->gpu_op.name = intern(&gpu->strings, record->gpu_op.name);
    }
}

static struct launch *take_launch(struct launch **table, uint64_t key)
{
    struct launch *launch = hash_find(*table, key);

    if (launch)
        HASH_DEL(*table, launch);
    return launch;
}

static const struct launch *answer(struct gpu *gpu, const struct record *record)
{
    uint64_t key = pair_key(record->gpu_op.pid, record->gpu_op.correlation);
    struct launch *earlier = take_launch(&gpu->answered, key);
    struct launch *launch = take_launch(&gpu->unanswered, key);

    if (launch)
        free(earlier);
    else
        launch = earlier;
    if (!launch)
        return NULL;
    launch->last_heard_ns = record->time_ns;
    hash_add(gpu->answered, launch);
    gpu->recent.launch_ns[0] = min_u64(gpu->recent.launch_ns[0], launch->call.start_ns);
    return launch;
}

static void count_op(struct gpu_device *device, const struct gpu_op *op)
{
    struct period_set *busy = &device->recently_busy;

    if (op->record->kind == GPU_KERNEL) {
        device->kernels++;
        device->kernel_ns += period_length(op->period);
    } else if (op->record->kind == GPU_MEMSET) {
        device->memsets++;
    } else {
        device->copies++;
        device->copy_bytes += op->record->bytes;
    }
    device->busy_ns += period_set_add(
        busy, period_clip(op->period, (struct period){device->forgotten_ns, UINT64_MAX}));
    if (busy->periods.count &&
        busy->periods.items[0].end_ns + 2 * BUSY_MEMORY_NS < op->period.end_ns) {
        size_t old = period_set_seek(busy, op->period.end_ns - BUSY_MEMORY_NS);

        device->forgotten_ns = busy->periods.items[old - 1].end_ns;
        vector_remove(&busy->periods, 0, old);
    }
}

static void deliver(struct gpu *gpu, const struct observer *observer, const struct record *record)
{
    const struct launch *launch = answer(gpu, record);
    struct gpu_op op = {
        .period = {excess(record->time_ns, record->gpu_op.duration_ns), record->time_ns},
        .record = &record->gpu_op,
        .launcher = launch ? launch->thread : NULL,
        .launch_ns = launch ? launch->call.start_ns : 0,
    };

    gpu->ops_without_launch += !launch;
    count_op(ensure_device(gpu, op.record->device), &op);
    NOTIFY(observer, gpu_op, &op);
}

static void forget_launches(struct launch **table, uint64_t before_ns)
{
    while (*table && (*table)->last_heard_ns < before_ns)
        free(take_launch(table, (*table)->key));
}

void gpu_advance(struct gpu *gpu, const struct observer *observer, uint64_t now_ns)
{
    uint64_t due_ns = excess(now_ns, JOIN_DELAY_NS);

    gpu->now_ns = now_ns;
    if (now_ns / SECOND != gpu->recent.second) {
        gpu->recent.second = now_ns / SECOND;
        gpu->recent.launch_ns[1] = gpu->recent.launch_ns[0];
        gpu->recent.launch_ns[0] = UINT64_MAX;
    }
    while (gpu->first_waiting < gpu->waiting_ops.count &&
           gpu->waiting_ops.items[gpu->first_waiting].time_ns < due_ns)
        deliver(gpu, observer, &gpu->waiting_ops.items[gpu->first_waiting++]);
    if (gpu->first_waiting > gpu->waiting_ops.count / 2) {
        vector_remove(&gpu->waiting_ops, 0, gpu->first_waiting);
        gpu->first_waiting = 0;
    }
    forget_launches(&gpu->unanswered, excess(due_ns, UNANSWERED_NS));
    forget_launches(&gpu->answered, excess(due_ns, ANSWERED_NS));
}

uint64_t gpu_settled_ns(const struct gpu *gpu)
{
    /* A launch that was answered lately may be a graph with more to come. */
    uint64_t settled_ns = min_u64(gpu->recent.launch_ns[0], gpu->recent.launch_ns[1]);

    if (gpu->unanswered)
        settled_ns = min_u64(settled_ns, gpu->unanswered->call.start_ns);
    return min_u64(settled_ns, excess(gpu->now_ns, 2 * JOIN_DELAY_NS));
}
