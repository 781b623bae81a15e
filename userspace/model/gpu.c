// SPDX-License-Identifier: BSD-2-Clause
/*
 * Matches GPU operations to their launches by correlation id. Operations wait in a queue for up to
 * a second, since an operation's record may come before its launch's.
 */
#include "model/gpu.h"

#include "base/hash.h"

#define JOIN_DELAY_NS SECOND /* how long an operation waits for its launch's record */
/*
 * Correlation ids wrap within hours, so old launches must be forgotten. Some launches never get an
 * operation, such as those captured into a graph, while one graph launch gets many.
 */
#define UNMATCHED_RETENTION_NS (60 * SECOND)
#define MATCHED_RETENTION_NS (5 * SECOND)
/*
 * Stop waiting for a launch's operation once the process has completed an operation that was
 * launched this much later.
 */
#define OVERTAKEN_NS (2 * SECOND)
#define MAX_UNFINISHED 64 /* operations per process */
/*
 * On a busy host, the times above would retain millions of launches. So when more than
 * MANY_LAUNCHES operations are waiting, an operation whose launch is known waits only
 * BUSY_DELAY_NS. Also, at most MANY_LAUNCHES matched launches are kept, besides those that may have
 * more operations.
 */
#define MANY_LAUNCHES 8192
#define BUSY_DELAY_NS (10 * MILLISECOND)

struct launch {
    uint64_t key; /* pid and correlation id */
    struct gpu_call call;
    size_t process; /* an index into gpu->processes */
    uint64_t last_seen_ns;
    bool may_have_more; /* more operations may follow the first */
    UT_hash_handle hh;
};

/*
 * Correlation ids are sequential. Consecutive ids get adjacent buckets, so that most look-ups hit
 * the CPU's cache.
 */
static inline unsigned hash_launch(const uint64_t *key)
{
    return (unsigned)(hash_mix(hash_mix(0, *key >> 8), 0) + (*key & 0xff));
}
#undef HASH_FUNCTION
#define HASH_FUNCTION(key, size, hash) ((hash) = hash_launch(key))

void gpu_deinit(struct gpu *gpu)
{
    gpu_devices_deinit(&gpu->devices);
    gpu_memory_deinit(&gpu->memory);
    gpu_losses_deinit(&gpu->losses);
    gpu_health_deinit(&gpu->health);
    vector_for_each (process, &gpu->processes) {
        period_set_deinit(&process->pauses);
        vector_deinit(&process->unfinished);
        collective_calls_deinit(&process->collectives);
    }
    vector_deinit(&gpu->processes);
    vector_deinit(&gpu->waiting_ops);
    hash_destroy(gpu->unmatched, free);
    hash_destroy(gpu->matched, free);
    hash_destroy(gpu->multi_op, free);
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

static uint64_t first_unfinished_ns(const struct gpu_process *process)
{
    uint64_t first_ns = UINT64_MAX;

    vector_for_each (op, &process->unfinished)
        first_ns = min_u64(first_ns, op->launch.thread ? op->launch.period.start_ns : op->seen_ns);
    return first_ns;
}

bool gpu_was_traced(const struct gpu *gpu, uint32_t pid, struct period period)
{
    const struct gpu_process *process = find_process(gpu, pid);

    return process && process->was_traced && process->traced.start_ns < period.end_ns &&
           period.end_ns <= process->traced.end_ns &&
           !period_set_overlap(&process->pauses, period) &&
           (process->state == GPU_TRACING || period.end_ns <= first_unfinished_ns(process));
}

static struct gpu_process *ensure_process(struct gpu *gpu, uint32_t pid)
{
    if (!find_process(gpu, pid))
        vector_push(&gpu->processes, (struct gpu_process){.pid = pid});
    return find_process(gpu, pid);
}

static void mark_traced(struct gpu_process *process, uint64_t time_ns)
{
    if (!process->was_traced)
        process->traced = (struct period){.start_ns = time_ns, .end_ns = UINT64_MAX};
    process->was_traced = true;
    process->last_record_ns = time_ns;
}

static void update_status(struct gpu *gpu, const struct record *record)
{
    struct gpu_process *process = ensure_process(gpu, record->gpu_status.pid);

    process->state = record->gpu_status.state;
    process->status_ns = record->time_ns;
    process->detail = intern(&gpu->strings, record->gpu_status.detail);
    if (process->state == GPU_TRACING) {
        mark_traced(process, record->time_ns);
        process->unfinished.count = 0;
        period_set_add(&process->pauses, (struct period){.start_ns = process->traced.end_ns,
                                                         .end_ns = record->time_ns});
        process->traced.end_ns = UINT64_MAX;
    } else if (process->state == GPU_FINISHED && process->detail) {
        process->traced.end_ns = min_u64(process->traced.end_ns, record->time_ns);
    } else if (process->state == GPU_CUT_SHORT) {
        process->traced.end_ns = process->last_record_ns;
    } else if (process->state == GPU_UNAVAILABLE) {
        process->was_traced = false;
    }
}

static void add_device(struct gpu *gpu, struct gpu_device_record properties)
{
    properties.name = intern(&gpu->strings, properties.name);
    properties.uuid = intern(&gpu->strings, properties.uuid);
    gpu_devices_set_properties(&gpu->devices, &properties);
}

/*
 * A wait with no correlation id comes from a uprobe. While CUPTI is tracing, it is a duplicate,
 * because CUPTI reports the same call in more detail.
 */
static bool is_duplicate_wait(const struct gpu *gpu, const struct gpu_call_record *call)
{
    const struct gpu_process *process = find_process(gpu, call->pid);

    return gpu->has_uprobes && call->kind == GPU_CALL_WAIT && !call->correlation && process &&
           process->state == GPU_TRACING;
}

static void push_memory(struct gpu *gpu, const struct observer *observer, uint64_t time_ns,
                        struct gpu_memory_record record)
{
    record.device = gpu_device_id(&gpu->devices, record.pid, record.device);
    struct gpu_memory_use use = gpu_memory_push(&gpu->memory, time_ns, &record);

    NOTIFY(observer, gpu_memory, record.pid, &use);
}

static struct launch *remove_launch(struct launch **table, uint64_t key)
{
    struct launch *launch = hash_find(*table, key);

    if (launch)
        HASH_DEL(*table, launch);
    return launch;
}

static struct launch *remove_matched(struct gpu *gpu, uint64_t key)
{
    struct launch *launch = remove_launch(&gpu->multi_op, key);

    return launch ? launch : remove_launch(&gpu->matched, key);
}

static void add_matched(struct gpu *gpu, struct launch *launch, uint64_t time_ns)
{
    launch->last_seen_ns = time_ns;
    if (launch->may_have_more)
        hash_add(gpu->multi_op, launch);
    else
        hash_add(gpu->matched, launch);
}

/* Finds an operation's launch and marks it as matched. Returns NULL if it was not recorded. */
static const struct launch *match_launch(struct gpu *gpu, const struct record *record)
{
    uint64_t key = pair_key(record->gpu_op.pid, record->gpu_op.correlation);
    struct launch *earlier = remove_matched(gpu, key);
    struct launch *launch = remove_launch(&gpu->unmatched, key);

    if (launch)
        free(earlier);
    else
        launch = earlier;
    if (!launch)
        return NULL;
    launch->may_have_more |= record->gpu_op.graph || launch == earlier;
    add_matched(gpu, launch, record->time_ns);
    gpu->recent.launch_ns[0] = min_u64(gpu->recent.launch_ns[0], launch->call.period.start_ns);
    return launch;
}

static uint64_t stream_key(const struct gpu_op_record *op)
{
    return pair_key(op->device, op->stream);
}

static size_t stream_slot(const struct gpu_op_record *op)
{
    return (op->stream + op->device) % RECENT_STREAMS;
}

static void emit_op(struct gpu *gpu, const struct observer *observer, struct gpu_process *process,
                    const struct gpu_op *op)
{
    process->devices |= UINT64_C(1) << (op->record->device % 64);
    process->streams[stream_slot(op->record)].key = stream_key(op->record);
    process->streams[stream_slot(op->record)].end_ns = op->period.end_ns;
    gpu_devices_add_op(&gpu->devices, op);
    NOTIFY(observer, gpu_op, op);
}

uint64_t unfinished_op_start_ns(const struct gpu_process *process, const struct unfinished_op *op)
{
    size_t slot = stream_slot(&op->record);
    uint64_t start_ns = op->launch.thread ? op->launch.period.end_ns : 0;

    if (process->streams[slot].key == stream_key(&op->record))
        start_ns = max_u64(start_ns, process->streams[slot].end_ns);
    return min_u64(start_ns ?: op->seen_ns, op->seen_ns);
}

/*
 * Delivers an unfinished operation with an estimated end. CUPTI never reports an operation twice,
 * so an operation that was still running when CUPTI was forced to flush its buffers never gets a
 * real end.
 */
static void emit_with_estimated_end(struct gpu *gpu, const struct observer *observer,
                                    struct gpu_process *process, size_t index, uint64_t end_ns)
{
    struct unfinished_op unfinished = process->unfinished.items[index];
    struct gpu_op op = {
        .period = {.start_ns = unfinished_op_start_ns(process, &unfinished), .end_ns = end_ns},
        .record = &unfinished.record,
        .launch = unfinished.launch,
        .work = unfinished.work,
        .collectives = unfinished.collectives.count ? &unfinished.collectives : NULL,
    };

    unfinished.record.duration_ns = period_length(op.period);
    vector_remove(&process->unfinished, index, 1);
    gpu->ops_with_estimated_end++;
    emit_op(gpu, observer, process, &op);
}

static void deliver(struct gpu *gpu, const struct observer *observer, const struct record *record)
{
    const struct launch *launch = match_launch(gpu, record);
    struct gpu_op_record fields = record->gpu_op;
    struct gpu_process *process =
        launch ? &gpu->processes.items[launch->process] : ensure_process(gpu, fields.pid);
    struct collective_group collectives;
    struct gpu_op op = {
        .period = {.start_ns = sub_sat(record->time_ns, fields.duration_ns),
                   .end_ns = record->time_ns},
        .record = &fields,
        .launch = launch ? launch->call : (struct gpu_call){.thread = NULL},
        .work = gpu_work_of(&gpu->devices, fields.kind, fields.name),
    };
    /* The device's clock is mapped to the host's by interpolation, and may be slightly off. */
    uint64_t early_ns = sub_sat(op.launch.period.start_ns, op.period.start_ns);

    op.period.start_ns += early_ns;
    op.period.end_ns += early_ns;
    fields.device = gpu_device_id(&gpu->devices, fields.pid, fields.device);
    if (early_ns)
        gpu->ops_before_launch++;
    if (!launch)
        gpu->ops_without_launch++;
    process->matched_until_ns = max_u64(process->matched_until_ns, op.launch.period.start_ns);
    /* A stream runs in order, so its unfinished operation had ended when this one began. */
    for (size_t i = process->unfinished.count; i--;)
        if (stream_key(&process->unfinished.items[i].record) == stream_key(&fields) &&
            op.period.start_ns > process->unfinished.items[i].seen_ns)
            emit_with_estimated_end(gpu, observer, process, i, op.period.start_ns);
    /* A graph's kernel has no NCCL calls to take, because replaying a graph makes none. */
    if (op.work == WORK_COLLECTIVE && launch && !fields.graph) {
        collectives = collective_calls_take(&process->collectives, &op.launch);
        op.collectives = collectives.count ? &collectives : NULL;
    }
    emit_op(gpu, observer, process, &op);
}

static const struct launch *find_launch(const struct gpu *gpu, uint64_t key)
{
    const struct launch *launch = hash_find(gpu->unmatched, key);

    if (!launch)
        launch = hash_find(gpu->multi_op, key);
    return launch ? launch : hash_find(gpu->matched, key);
}

static void push_pending(struct gpu *gpu, const struct record *record)
{
    const struct gpu_pending_record *pending = &record->gpu_pending;
    struct gpu_process *process = ensure_process(gpu, pending->pid);
    uint64_t key = pair_key(pending->pid, pending->correlation);
    const struct launch *launch = find_launch(gpu, key);
    struct unfinished_op op = {
        .record = {.pid = pending->pid,
                   .correlation = pending->correlation,
                   .kind = pending->kind,
                   .device = gpu_device_id(&gpu->devices, pending->pid, pending->device),
                   .stream = pending->stream,
                   .name = intern(&gpu->strings, pending->name)},
        .launch = launch ? launch->call : (struct gpu_call){.thread = NULL},
        .seen_ns = record->time_ns,
    };
    size_t index = 0;

    while (index < process->unfinished.count &&
           stream_key(&process->unfinished.items[index].record) != stream_key(&op.record))
        index++;
    /*
     * Keep only the stream's earliest launch. Each thread has its own CUPTI buffer, so a stream's
     * pending operations come in any order.
     */
    if (index < process->unfinished.count) {
        if (!launch ||
            launch->call.period.start_ns >= process->unfinished.items[index].launch.period.start_ns)
            return;
        vector_remove(&process->unfinished, index, 1);
    }
    op.work = gpu_work_of(&gpu->devices, op.record.kind, op.record.name);
    if (op.work == WORK_COLLECTIVE && launch)
        op.collectives = collective_calls_take(&process->collectives, &op.launch);
    if (process->unfinished.count < MAX_UNFINISHED)
        vector_push(&process->unfinished, op);
}

static void push_call(struct gpu *gpu, const struct observer *observer, const struct thread *thread,
                      const struct record *record)
{
    const struct gpu_call_record *fields = &record->gpu_call;
    struct gpu_call call = {
        .period = {.start_ns = sub_sat(record->time_ns, fields->duration_ns),
                   .end_ns = record->time_ns},
        .thread = thread,
        .name = intern(&gpu->strings, fields->name),
        .operator_name = intern(&gpu->strings, fields->operator_name),
        .python = intern(&gpu->strings, fields->python),
    };
    bool is_launch = fields->kind == GPU_CALL_LAUNCH && fields->correlation;
    struct gpu_process *process =
        is_launch ? ensure_process(gpu, fields->pid) : find_process(gpu, fields->pid);

    /*
     * A driver call inside a runtime call has the same id and ends first, so the runtime call
     * overwrites it here.
     */
    if (is_launch) {
        struct launch *launch =
            hash_ensure(gpu->unmatched, pair_key(fields->pid, fields->correlation));

        launch->call = call;
        launch->may_have_more = call.name && strstr(call.name, "Graph");
        launch->process = (size_t)(process - gpu->processes.items);
        launch->last_seen_ns = call.period.end_ns;
        collective_calls_close(&process->collectives, thread);
    }
    /*
     * If a successful wait was under way when an operation was reported as unfinished, take the
     * wait's end as the operation's end.
     */
    if (process && fields->kind == GPU_CALL_WAIT && process->state == GPU_TRACING &&
        !fields->result) {
        for (size_t i = process->unfinished.count; i--;)
            if (call.period.start_ns < process->unfinished.items[i].seen_ns)
                emit_with_estimated_end(gpu, observer, process, i, call.period.end_ns);
    }
    NOTIFY(observer, gpu_call, &call, fields);
}

static void push_health(struct gpu *gpu, uint64_t time_ns, struct gpu_health_record reading)
{
    reading.uuid = intern(&gpu->strings, reading.uuid);
    gpu_health_push(&gpu->health, time_ns, &reading);
}

static void push_collective(struct gpu *gpu, const struct observer *observer,
                            const struct thread *thread, const struct record *record)
{
    struct gpu_process *process = find_process(gpu, record->collective.pid);

    if (process && process->state == GPU_TRACING)
        collective_calls_add(&process->collectives, thread, record->time_ns, &record->collective);
    NOTIFY(observer, collective, &record->collective);
}

/*
 * Delivers a process's queued operations at once. Correlation ids restart after an exec, and the
 * old operations must not match the new launches.
 */
static void deliver_ops_of_process(struct gpu *gpu, const struct observer *observer, uint32_t pid)
{
    size_t kept = gpu->first_waiting;

    for (size_t i = kept; i < gpu->waiting_ops.count; i++) {
        if (gpu->waiting_ops.items[i].gpu_op.pid == pid)
            deliver(gpu, observer, &gpu->waiting_ops.items[i]);
        else
            gpu->waiting_ops.items[kept++] = gpu->waiting_ops.items[i];
    }
    gpu->waiting_ops.count = kept;
}

void gpu_push(struct gpu *gpu, const struct observer *observer, const struct thread *thread,
              const struct record *record)
{
    gpu_losses_push(&gpu->losses, record);
    if (record->kind == RECORD_GPU_STATUS) {
        if (record->gpu_status.state == GPU_TRACING)
            deliver_ops_of_process(gpu, observer, record->gpu_status.pid);
        update_status(gpu, record);
    } else if (record->kind == RECORD_GPU_DEVICE && record->gpu_device.device < MAX_GPU_DEVICES) {
        add_device(gpu, record->gpu_device);
    } else if (record->kind == RECORD_START) {
        gpu->has_uprobes = !scope_has_agents(record->start.scope);
    } else if (record->kind == RECORD_GPU_CALL && !is_duplicate_wait(gpu, &record->gpu_call)) {
        push_call(gpu, observer, thread, record);
    } else if (record->kind == RECORD_GPU_PENDING && record->gpu_pending.device < MAX_GPU_DEVICES) {
        push_pending(gpu, record);
    } else if (record->kind == RECORD_COLLECTIVE && record->collective.kind < COLLECTIVE_KINDS) {
        push_collective(gpu, observer, thread, record);
    } else if (record->kind == RECORD_GPU_HEALTH) {
        push_health(gpu, record->time_ns, record->gpu_health);
    } else if (record->kind == RECORD_GPU_MEMORY) {
        push_memory(gpu, observer, record->time_ns, record->gpu_memory);
    } else if (record->kind == RECORD_GPU_OP && record->gpu_op.device < MAX_GPU_DEVICES) {
        mark_traced(ensure_process(gpu, record->gpu_op.pid), record->time_ns);
        vector_push(&gpu->waiting_ops, *record);
        vector_last(&gpu->waiting_ops)->gpu_op.name = intern(&gpu->strings, record->gpu_op.name);
    }
}

static void forget_launches(struct launch **table, uint64_t before_ns)
{
    while (*table && (*table)->last_seen_ns < before_ns)
        free(remove_launch(table, (*table)->key));
}

static bool is_op_still_expected(const struct gpu *gpu, const struct launch *launch,
                                 uint64_t due_ns)
{
    const struct gpu_process *process = &gpu->processes.items[launch->process];

    return (process->state == GPU_TRACING || process->status_ns + JOIN_DELAY_NS >= due_ns) &&
           launch->last_seen_ns + OVERTAKEN_NS >= process->matched_until_ns &&
           launch->last_seen_ns + UNMATCHED_RETENTION_NS >= due_ns;
}

/* An expired launch no longer holds back gpu_complete_until_ns, but can still be matched. */
static void expire_unmatched_launches(struct gpu *gpu, uint64_t due_ns)
{
    while (gpu->unmatched && !is_op_still_expected(gpu, gpu->unmatched, due_ns)) {
        struct launch *launch = remove_launch(&gpu->unmatched, gpu->unmatched->key);

        free(remove_matched(gpu, launch->key));
        launch->may_have_more = true;
        add_matched(gpu, launch, due_ns);
    }
}

/*
 * Operations are queued because an operation may end, and be recorded, before its launch call
 * returns.
 */
static bool is_first_waiting_due(const struct gpu *gpu)
{
    size_t waiting = gpu->waiting_ops.count - gpu->first_waiting;

    if (!waiting)
        return false;
    const struct record *op = &gpu->waiting_ops.items[gpu->first_waiting];
    uint64_t age_ns = sub_sat(gpu->now_ns, op->time_ns);

    return age_ns > JOIN_DELAY_NS ||
           (waiting > MANY_LAUNCHES && age_ns > BUSY_DELAY_NS &&
            find_launch(gpu, pair_key(op->gpu_op.pid, op->gpu_op.correlation)));
}

void gpu_advance(struct gpu *gpu, const struct observer *observer, uint64_t now_ns)
{
    uint64_t due_ns = sub_sat(now_ns, JOIN_DELAY_NS);

    gpu->now_ns = now_ns;
    if (now_ns / SECOND != gpu->recent.second) {
        gpu->recent.second = now_ns / SECOND;
        gpu->recent.launch_ns[1] = gpu->recent.launch_ns[0];
        gpu->recent.launch_ns[0] = UINT64_MAX;
    }
    while (is_first_waiting_due(gpu))
        deliver(gpu, observer, &gpu->waiting_ops.items[gpu->first_waiting++]);
    if (gpu->first_waiting > gpu->waiting_ops.count / 2) {
        vector_remove(&gpu->waiting_ops, 0, gpu->first_waiting);
        gpu->first_waiting = 0;
    }
    expire_unmatched_launches(gpu, due_ns);
    forget_launches(&gpu->multi_op, sub_sat(due_ns, MATCHED_RETENTION_NS));
    forget_launches(&gpu->matched, sub_sat(due_ns, MATCHED_RETENTION_NS));
    while (HASH_COUNT(gpu->matched) > MANY_LAUNCHES)
        free(remove_launch(&gpu->matched, gpu->matched->key));
}

uint64_t gpu_complete_until_ns(const struct gpu *gpu, uint32_t pid)
{
    const struct gpu_process *process = find_process(gpu, pid);
    /* A recently matched launch may be a graph with more operations to come. */
    uint64_t complete_until_ns = min_u64(gpu->recent.launch_ns[0], gpu->recent.launch_ns[1]);

    if (gpu->unmatched)
        complete_until_ns = min_u64(complete_until_ns, gpu->unmatched->call.period.start_ns);
    if (process && process->state == GPU_TRACING)
        complete_until_ns = min_u64(complete_until_ns, first_unfinished_ns(process));
    return min_u64(complete_until_ns, sub_sat(gpu->now_ns, 2 * JOIN_DELAY_NS));
}
