// SPDX-License-Identifier: BSD-2-Clause
/*
 * Converts events to records. Events arrive in order of start time, which shows what encloses each
 * call. But a record's time is its event's end, so each record is held back until an event arrives
 * that starts after that end. Holding them back keeps the capture's chunks from overlapping in
 * time.
 */
#include "import/event_writer.h"

#include "base/hash.h"
#include "base/heap.h"
#include "import/python_frames.h"
#include "import/step_marks.h"

#define MAX_OPEN_EVENTS 65536   /* limits the held records, and each track's nesting */
#define GRAPH_LAUNCH_SLOTS 4096 /* far more launches than a driver queues */

static const char *const loss_names[IMPORT_LOSSES] = {
    [LOSS_UNUSABLE] = "import_unusable",
    [LOSS_UNKNOWN_KIND] = "import_unknown_kind",
    [LOSS_OVER_LIMIT] = "import_over_limit",
};

struct pending_record {
    struct record record;
    uint64_t serial;
    char *python; /* owns the stack that `record` points to */
};

/* An operator or a Python frame that has begun and not yet ended. */
struct open_event {
    uint64_t end_ns;
    uint32_t name;
    uint32_t call_stack;
    uint32_t caller_line;
};
typedef VECTOR(struct open_event) open_event_stack;

struct converted_stack {
    uint32_t key; /* the id of an operator's call stack */
    bool is_converted;
    char *text;
    UT_hash_handle hh;
};

struct track_state {
    open_event_stack operators;
    open_event_stack frames;
};

struct event_writer {
    struct profile *profile;
    struct placement *placement;
    struct capture_writer *writer;
    struct step_marks marks;
    struct track_state *tracks;
    heap pending; /* the held records, by time */
    VECTOR(struct pending_record *) free_records;
    uint64_t serial;
    stack_text stack; /* a buffer for formatting a stack */
    struct converted_stack *converted;
    /* The correlation ids of recent graph launches, indexed by their low bits. */
    uint32_t graph_launches[GRAPH_LAUNCH_SLOTS];
};

/* If two events end together, the inner one is written first. */
static bool ends_earlier(const void *left, const void *right)
{
    const struct pending_record *a = left, *b = right;

    if (a->record.time_ns != b->record.time_ns)
        return a->record.time_ns < b->record.time_ns;
    return a->serial > b->serial;
}

static void write_records_before(struct event_writer *state, uint64_t time_ns)
{
    heap *pending = &state->pending;

    while (pending->count &&
           ((struct pending_record *)pending->items[0])->record.time_ns < time_ns) {
        struct pending_record *first = heap_pop(pending, ends_earlier);

        capture_add(state->writer, &first->record);
        free(first->python);
        vector_push(&state->free_records, first);
    }
}

/* Queues a record, to be written at the event's end. The caller fills in its kind's fields. */
static struct pending_record *queue_record(struct event_writer *state, enum record_kind kind,
                                           const struct event *event)
{
    struct pending_record *pending = state->free_records.count
                                         ? state->free_records.items[--state->free_records.count]
                                         : allocate(1, sizeof(*pending));

    pending->record.kind = kind;
    pending->record.time_ns = event->period.end_ns;
    pending->serial = state->serial++;
    pending->python = NULL;
    heap_push(&state->pending, pending, ends_earlier);
    return pending;
}

/*
 * Pops the events that had ended when `period` began. An event that merely ends before `period`
 * ends is kept, because with a microsecond clock, a child may appear to end just after its parent.
 */
static void pop_ended(open_event_stack *track, struct period period)
{
    while (track->count && vector_last(track)->end_ns <= period.start_ns &&
           vector_last(track)->end_ns < period.end_ns)
        track->count--;
}

static void push_event(open_event_stack *track, const struct event *event)
{
    pop_ended(track, event->period);
    if (track->count < MAX_OPEN_EVENTS)
        vector_push(track, (struct open_event){
                               .end_ns = event->period.end_ns,
                               .name = event->name,
                               .call_stack = event->host.call_stack,
                               .caller_line = event->host.caller_line,
                           });
}

/*
 * Returns the Python stack as a new string, or NULL. The line that a frame is executing is the
 * `caller_line` of the next inner frame.
 */
static char *format_frames(struct event_writer *state, const open_event_stack *frames)
{
    uint32_t line = 0;

    state->stack.count = 0;
    for (size_t i = frames->count; i--;) {
        const char *frame = profile_text(state->profile, frames->items[i].name) ?: "";

        stack_text_add(&state->stack, frame, strlen(frame), line);
        line = frames->items[i].caller_line;
    }
    return state->stack.count ? copy_string(state->stack.items) : NULL;
}

static const char *framework_of(const struct profile *profile, const struct event *event)
{
    if (event->kind == EVENT_FRAME)
        return "Python";
    if (event->kind == EVENT_CUDA_CALL)
        return "CUDA";
    return profile->framework;
}

static void add_host_op(struct event_writer *state, const struct event *event)
{
    const struct profile *profile = state->profile;
    struct track_state *track = &state->tracks[event->host.track];

    if (event->kind == EVENT_FRAME)
        push_event(&track->frames, event);
    else if (event->kind == EVENT_OPERATOR)
        push_event(&track->operators, event);
    struct pending_record *pending = queue_record(state, RECORD_HOST_OP, event);

    if (event->kind == EVENT_FRAME && period_length(event->period) >= MILLISECOND)
        pending->python = format_frames(state, &track->frames);
    pending->record.host_op = (struct host_op_record){
        .tid = profile->tracks.items[event->host.track].tid,
        .pid = state->placement->pid,
        .duration_ns = period_length(event->period),
        .name = profile_text(profile, event->name),
        .framework = framework_of(profile, event),
        .is_annotation = event->kind != EVENT_OPERATOR,
        .python = pending->python,
    };
}

/* Returns the call stack of the innermost operator that has one, or NULL. `state` owns it. */
static const char *operator_stack(struct event_writer *state, const open_event_stack *operators)
{
    uint32_t stack_id = 0;

    for (size_t i = operators->count; i-- && !stack_id;)
        stack_id = operators->items[i].call_stack;
    struct converted_stack *converted = stack_id ? hash_ensure(state->converted, stack_id) : NULL;

    if (converted && !converted->is_converted) {
        state->stack.count = 0;
        stack_text_add_all(&state->stack, profile_text(state->profile, stack_id));
        converted->text = state->stack.count ? copy_string(state->stack.items) : NULL;
        converted->is_converted = true;
    }
    return converted ? converted->text : NULL;
}

static void add_gpu_call(struct event_writer *state, const struct event *event)
{
    static const enum gpu_call_kind call_kinds[] = {
        [EVENT_LAUNCH] = GPU_CALL_LAUNCH,
        [EVENT_WAIT] = GPU_CALL_WAIT,
        [EVENT_ALLOCATION] = GPU_CALL_ALLOCATE,
    };
    const struct profile *profile = state->profile;
    struct track_state *track = &state->tracks[event->host.track];
    struct pending_record *pending = queue_record(state, RECORD_GPU_CALL, event);
    const char *name = profile_text(profile, event->name);
    uint32_t operator_name = event->host.operator_name;

    pop_ended(&track->operators, event->period);
    pop_ended(&track->frames, event->period);
    if (!operator_name && track->operators.count)
        operator_name = vector_last(&track->operators)->name;
    if (name && strstr(name, "GraphLaunch"))
        state->graph_launches[event->correlation % GRAPH_LAUNCH_SLOTS] = event->correlation;
    pending->python = format_frames(state, &track->frames);
    pending->record.gpu_call = (struct gpu_call_record){
        .tid = profile->tracks.items[event->host.track].tid,
        .pid = state->placement->pid,
        .correlation = event->correlation,
        .kind = call_kinds[event->kind],
        .duration_ns = period_length(event->period),
        .name = name,
        .operator_name = profile_text(profile, operator_name),
        .python = pending->python ?: operator_stack(state, &track->operators),
    };
}

static void add_gpu_op(struct event_writer *state, const struct event *event)
{
    uint32_t launch = state->graph_launches[event->correlation % GRAPH_LAUNCH_SLOTS];
    uint32_t graph = event->gpu.graph;

    if (!graph && launch && launch == event->correlation)
        graph = 1; /* the file does not give the graph's id */

    state->placement->gpu_ops++;
    queue_record(state, RECORD_GPU_OP, event)->record.gpu_op = (struct gpu_op_record){
        .pid = state->placement->pid,
        .correlation = event->correlation,
        .kind = event->gpu.kind,
        .device = event->gpu.device,
        .stream = event->gpu.stream,
        .duration_ns = period_length(event->period),
        .name = profile_text(state->profile, event->name),
        .grid_x = event->gpu.grid[0],
        .grid_y = event->gpu.grid[1],
        .grid_z = event->gpu.grid[2],
        .block_x = event->gpu.block[0],
        .block_y = event->gpu.block[1],
        .block_z = event->gpu.block[2],
        .registers = event->gpu.registers,
        .static_shared_bytes = event->gpu.static_shared_bytes,
        .dynamic_shared_bytes = event->gpu.dynamic_shared_bytes,
        .bytes = event->gpu.bytes,
        .from_memory = event->gpu.from_memory,
        .to_memory = event->gpu.to_memory,
        .graph = graph,
    };
}

/* The file does not say which thread the driver delayed, so use the main thread. */
static void add_driver_work(struct event_writer *state, const struct event *event)
{
    queue_record(state, RECORD_GPU_CALL, event)->record.gpu_call = (struct gpu_call_record){
        .tid = state->placement->pid,
        .pid = state->placement->pid,
        .kind = GPU_CALL_OVERHEAD,
        .duration_ns = period_length(event->period),
        .name = profile_text(state->profile, event->name),
    };
}

static bool is_in_recorded_gpu_period(const struct placement *placement, const struct event *event)
{
    vector_for_each (recorded, &placement->recorded_gpu)
        if (recorded->start_ns <= event->period.start_ns &&
            event->period.start_ns <= recorded->end_ns)
            return true;
    return false;
}

static void convert_event(struct event_writer *state, const struct event *event)
{
    if (event->kind <= EVENT_CUDA_CALL) {
        add_host_op(state, event);
        if (!state->placement->has_recorded_steps)
            step_marks_add(&state->marks, event);
    } else if (event->kind == EVENT_GPU_MEMORY) {
        queue_record(state, RECORD_GPU_MEMORY, event)->record.gpu_memory =
            (struct gpu_memory_record){
                .pid = state->placement->pid,
                .device = event->memory.device,
                .source = GPU_MEMORY_FRAMEWORK,
                .held_bytes = event->memory.held_bytes,
                .used_bytes = event->memory.used_bytes,
            };
    } else if (is_in_recorded_gpu_period(state->placement, event)) {
        return;
    } else if (event->kind == EVENT_GPU_OP) {
        add_gpu_op(state, event);
    } else if (event->kind == EVENT_DRIVER_WORK) {
        add_driver_work(state, event);
    } else {
        add_gpu_call(state, event);
    }
}

static void add_event(void *context, const struct event *event)
{
    struct event_writer *state = context;
    struct period bounds = state->placement->bounds;

    if (is_on_host(event) && !state->profile->tracks.items[event->host.track].events)
        return; /* its track was dropped */
    /*
     * A start that would be negative on the capture's clock wraps around to a huge value, so the
     * start is compared with both bounds.
     */
    if (event->period.start_ns < bounds.start_ns || event->period.start_ns > bounds.end_ns ||
        event->period.end_ns > bounds.end_ns) {
        state->placement->outside_events++;
        return;
    }
    write_records_before(state, event->period.start_ns);
    if (state->pending.count < MAX_OPEN_EVENTS)
        convert_event(state, event);
    else
        state->profile->losses[LOSS_OVER_LIMIT]++;
}

struct period period_in_capture(const struct profile *profile, const struct placement *placement)
{
    int64_t start_ns = (int64_t)(profile->period.start_ns + placement->shift_ns);
    int64_t end_ns = (int64_t)(profile->period.end_ns + placement->shift_ns);
    struct period period = {
        .start_ns = start_ns > 0 ? (uint64_t)start_ns : 0,
        .end_ns = end_ns > 0 ? (uint64_t)end_ns : 0,
    };

    return period_clip(period, placement->bounds);
}

static void write_threads_and_notices(const struct profile *profile, uint32_t pid, uint64_t time_ns,
                                      struct capture_writer *writer)
{
    vector_for_each (track, &profile->tracks) {
        struct thread_record thread = {
            .tid = track->tid, .pid = pid, .event = THREAD_NAMED, .name = track->name};

        if (track->events)
            capture_add(writer, &(struct record){
                                    .kind = RECORD_THREAD, .time_ns = time_ns, .thread = thread});
    }
    vector_for_each (notice, &profile->notices.strings)
        capture_add(writer, &(struct record){.kind = RECORD_NOTICE,
                                             .time_ns = time_ns,
                                             .notice = {.text = *notice}});
}

static void converted_stack_destroy(struct converted_stack *converted)
{
    free(converted->text);
    free(converted);
}

static void event_writer_destroy(struct event_writer *state)
{
    for (size_t i = 0; i < state->profile->tracks.count; i++) {
        vector_deinit(&state->tracks[i].operators);
        vector_deinit(&state->tracks[i].frames);
    }
    vector_for_each (record, &state->free_records)
        free(*record);
    vector_deinit(&state->free_records);
    vector_deinit(&state->pending);
    vector_deinit(&state->stack);
    hash_destroy(state->converted, converted_stack_destroy);
    step_marks_deinit(&state->marks);
    free(state->tracks);
    free(state);
}

/* Records that the GPU was traced in the part of the profile that the capture did not cover. */
static void write_gpu_coverage(const struct profile *profile, const struct placement *placement,
                               struct capture_writer *writer)
{
    struct period period = period_in_capture(profile, placement);
    struct gpu_status_record status = {
        .pid = placement->pid, .state = GPU_TRACING, .detail = profile->profiler};

    vector_for_each (recorded, &placement->recorded_gpu) {
        if (recorded->start_ns <= period.start_ns)
            period.start_ns = max_u64(period.start_ns, recorded->end_ns);
        else
            period.end_ns = min_u64(period.end_ns, recorded->start_ns - 1);
    }
    write_gpu_status(writer, period.start_ns, status);
    for (size_t i = 0; !placement->recorded_gpu.count && i < profile->devices.count; i++) {
        struct record record = {.kind = RECORD_GPU_DEVICE,
                                .time_ns = period.start_ns,
                                .gpu_device = profile->devices.items[i]};

        record.gpu_device.pid = placement->pid;
        capture_add(writer, &record);
    }
    status.state = GPU_FINISHED;
    write_gpu_status(writer, period.end_ns, status);
}

struct error *write_profile_events(struct profile *profile, struct placement *placement,
                                   struct capture_writer *writer)
{
    struct event_writer *state = allocate(1, sizeof(*state));
    uint64_t gpu_ops_before = placement->gpu_ops;

    state->profile = profile;
    state->placement = placement;
    state->writer = writer;
    state->tracks = allocate(profile->tracks.count, sizeof(*state->tracks));
    step_marks_init(&state->marks, profile, placement->pid, writer);
    write_threads_and_notices(profile, placement->pid,
                              period_in_capture(profile, placement).start_ns, writer);
    struct error *error = event_store_read(
        profile->store, profile->batches, profile->base_ns + placement->shift_ns, add_event, state);

    write_records_before(state, UINT64_MAX);
    step_marks_finish(&state->marks);
    if (placement->gpu_ops > gpu_ops_before)
        write_gpu_coverage(profile, placement, writer);
    event_writer_destroy(state);
    return error;
}

void write_profile_rank(const struct profile *profile, uint32_t pid, uint64_t time_ns,
                        struct capture_writer *writer)
{
    struct rank_record rank = {
        .pid = pid, .rank = profile->rank, .world_size = profile->world_size};

    capture_add(writer, &(struct record){.kind = RECORD_RANK, .time_ns = time_ns, .rank = rank});
}

void write_gpu_status(struct capture_writer *writer, uint64_t time_ns,
                      struct gpu_status_record status)
{
    capture_add(writer, &(struct record){
                            .kind = RECORD_GPU_STATUS, .time_ns = time_ns, .gpu_status = status});
}

void write_import_losses(struct capture_writer *writer, uint64_t time_ns,
                         const uint64_t losses[IMPORT_LOSSES])
{
    for (size_t i = 0; i < IMPORT_LOSSES; i++)
        capture_add(writer,
                    &(struct record){.kind = RECORD_LOSS,
                                     .time_ns = time_ns,
                                     .loss = {.counter = loss_names[i], .count = losses[i]}});
}

enum import_loss import_loss_from_name(const char *counter)
{
    enum import_loss loss = 0;

    while (loss < IMPORT_LOSSES && strcmp(counter ?: "", loss_names[loss]) != 0)
        loss++;
    return loss;
}
