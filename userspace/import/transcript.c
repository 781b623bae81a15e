// SPDX-License-Identifier: BSD-2-Clause
/*
 * Events come by their starts, which shows what encloses each call. Records go by their ends, so
 * each waits until the sweep has passed it, and the capture's chunks do not overlap.
 */
#include "import/transcript.h"

#include "base/hash.h"
#include "base/heap.h"
#include "import/python_frames.h"
#include "import/step_marks.h"

#define MAX_OPEN_EVENTS 65536
#define GRAPH_LAUNCH_SLOTS 4096 /* far more than a driver queues */

static const char *const loss_names[IMPORT_LOSSES] = {
    [LOSS_UNUSABLE] = "import_unusable",
    [LOSS_UNKNOWN] = "import_unknown_kind",
    [LOSS_OVER_LIMIT] = "import_over_limit",
};

struct waiting_record {
    struct record record;
    uint64_t serial;
    char *python;
};

/* An operator or a frame that has begun. */
struct enclosure {
    uint64_t end_ns;
    uint32_t name;
    uint32_t call_stack;
    uint32_t caller_line;
};
typedef VECTOR(struct enclosure) enclosures;

struct converted_stack {
    uint32_t key; /* an operator's call stack */
    bool is_known;
    char *text;
    UT_hash_handle hh;
};

struct open_track {
    enclosures operators;
    enclosures frames;
};

struct transcript {
    struct profile *profile;
    struct placement *placement;
    struct capture_writer *writer;
    struct step_marks marks;
    struct open_track *tracks;
    heap waiting;
    VECTOR(struct waiting_record *) spare;
    uint64_t serial;
    stack_text stack;
    struct converted_stack *converted;
    uint32_t
        graph_launches[GRAPH_LAUNCH_SLOTS]; /* correlation ids, each in the slot of its low bits */
};

/* Of two that end together, the inner is written first. */
static bool ends_earlier(const void *left, const void *right)
{
    const struct waiting_record *a = left, *b = right;

    return (COMPARE(a->record.time_ns, b->record.time_ns) ?: COMPARE(b->serial, a->serial)) < 0;
}

static void write_until(struct transcript *transcript, uint64_t time_ns)
{
    heap *waiting = &transcript->waiting;

    while (waiting->count &&
           ((struct waiting_record *)waiting->items[0])->record.time_ns < time_ns) {
        struct waiting_record *first = heap_pop(waiting, ends_earlier);

        capture_add(transcript->writer, &first->record);
        free(first->python);
        vector_push(&transcript->spare, first);
    }
}

/* The caller fills in the record's own fields. */
static struct waiting_record *add_record(struct transcript *transcript, enum record_kind kind,
                                         const struct event *event)
{
    struct waiting_record *waiting = transcript->spare.count
                                         ? transcript->spare.items[--transcript->spare.count]
                                         : allocate(1, sizeof(*waiting));

    waiting->record.kind = kind;
    waiting->record.time_ns = event->period.end_ns;
    waiting->serial = transcript->serial++;
    waiting->python = NULL;
    heap_push(&transcript->waiting, waiting, ends_earlier);
    return waiting;
}

/* Clocks of a microsecond let a child end just after its parent, so only what is over is left. */
static void leave_ended(enclosures *open, struct period period)
{
    while (open->count && vector_last(open)->end_ns <= period.start_ns &&
           vector_last(open)->end_ns < period.end_ns)
        open->count--;
}

static void enter(enclosures *open, const struct event *event)
{
    leave_ended(open, event->period);
    if (open->count < MAX_OPEN_EVENTS)
        vector_push(open, (struct enclosure){event->period.end_ns, event->name,
                                             event->host.call_stack, event->host.caller_line});
}

/* A new string, or NULL. Each frame knows the line of its caller. */
static char *frames_stack(struct transcript *transcript, const enclosures *frames)
{
    uint32_t line = 0;

    transcript->stack.count = 0;
    for (size_t i = frames->count; i--;) {
        const char *frame = profile_text(transcript->profile, frames->items[i].name) ?: "";

        stack_text_add(&transcript->stack, frame, strlen(frame), line);
        line = frames->items[i].caller_line;
    }
    return transcript->stack.count ? copy_string(transcript->stack.items) : NULL;
}

static void add_host_op(struct transcript *transcript, const struct event *event)
{
    const struct profile *profile = transcript->profile;
    struct open_track *open = &transcript->tracks[event->host.track];

    if (event->kind == EVENT_FRAME)
        enter(&open->frames, event);
    else if (event->kind == EVENT_OPERATOR)
        enter(&open->operators, event);
    struct waiting_record *waiting = add_record(transcript, RECORD_HOST_OP, event);

    if (event->kind == EVENT_FRAME && period_length(event->period) >= MILLISECOND)
        waiting->python = frames_stack(transcript, &open->frames);
    waiting->record.host_op = (struct host_op_record){
        .tid = profile->tracks.items[event->host.track].tid,
        .pid = transcript->placement->pid,
        .duration_ns = period_length(event->period),
        .name = profile_text(profile, event->name),
        .framework = event->kind == EVENT_FRAME       ? "Python"
                     : event->kind == EVENT_CUDA_CALL ? "CUDA"
                                                      : profile->framework,
        .is_annotation = event->kind != EVENT_OPERATOR,
        .python = waiting->python,
    };
}

/* Of the innermost operator that has one. It lasts as long as the transcript. */
static const char *operator_stack(struct transcript *transcript, const enclosures *operators)
{
    uint32_t source = 0;

    for (size_t i = operators->count; i-- && !source;)
        source = operators->items[i].call_stack;
    struct converted_stack *converted = source ? hash_ensure(transcript->converted, source) : NULL;

    if (converted && !converted->is_known) {
        transcript->stack.count = 0;
        stack_text_add_all(&transcript->stack, profile_text(transcript->profile, source));
        converted->text = transcript->stack.count ? copy_string(transcript->stack.items) : NULL;
        converted->is_known = true;
    }
    return converted ? converted->text : NULL;
}

static void add_gpu_call(struct transcript *transcript, const struct event *event)
{
    static const enum gpu_call_kind call_kinds[] = {
        [EVENT_LAUNCH] = GPU_CALL_LAUNCH,
        [EVENT_WAIT] = GPU_CALL_WAIT,
        [EVENT_ALLOCATION] = GPU_CALL_ALLOCATE,
    };
    const struct profile *profile = transcript->profile;
    struct open_track *open = &transcript->tracks[event->host.track];
    struct waiting_record *waiting = add_record(transcript, RECORD_GPU_CALL, event);
    const char *name = profile_text(profile, event->name);

    leave_ended(&open->operators, event->period);
    leave_ended(&open->frames, event->period);
    if (name && strstr(name, "GraphLaunch"))
        transcript->graph_launches[event->correlation % GRAPH_LAUNCH_SLOTS] = event->correlation;
    waiting->python = frames_stack(transcript, &open->frames);
    waiting->record.gpu_call = (struct gpu_call_record){
        .tid = profile->tracks.items[event->host.track].tid,
        .pid = transcript->placement->pid,
        .correlation = event->correlation,
        .kind = call_kinds[event->kind],
        .duration_ns = period_length(event->period),
        .name = name,
        .operator_name =
            profile_text(profile, event->host.operator_name
                                      ?: open->operators.count ? vector_last(&open->operators)->name
                                                               : 0),
        .python = waiting->python ?: operator_stack(transcript, &open->operators),
    };
}

static void add_gpu_op(struct transcript *transcript, const struct event *event)
{
    uint32_t launch = transcript->graph_launches[event->correlation % GRAPH_LAUNCH_SLOTS];

    transcript->placement->gpu_ops++;
    add_record(transcript, RECORD_GPU_OP, event)->record.gpu_op = (struct gpu_op_record){
        .pid = transcript->placement->pid,
        .correlation = event->correlation,
        .kind = event->gpu.kind,
        .device = event->gpu.device,
        .stream = event->gpu.stream,
        .duration_ns = period_length(event->period),
        .name = profile_text(transcript->profile, event->name),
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
        .graph = event->gpu.graph ?: launch && launch == event->correlation,
    };
}

/* The file does not say which thread the driver held up. */
static void add_driver_work(struct transcript *transcript, const struct event *event)
{
    add_record(transcript, RECORD_GPU_CALL, event)->record.gpu_call = (struct gpu_call_record){
        .tid = transcript->placement->pid,
        .pid = transcript->placement->pid,
        .kind = GPU_CALL_OVERHEAD,
        .duration_ns = period_length(event->period),
        .name = profile_text(transcript->profile, event->name),
    };
}

static bool is_known_already(const struct placement *placement, const struct event *event)
{
    vector_for_each (own, &placement->own_gpu)
        if (own->start_ns <= event->period.start_ns && event->period.start_ns <= own->end_ns)
            return true;
    return false;
}

static void add_placed(struct transcript *transcript, const struct event *event)
{
    if (event->kind <= EVENT_CUDA_CALL) {
        add_host_op(transcript, event);
        if (!transcript->placement->has_own_steps)
            step_marks_add(&transcript->marks, event);
    } else if (event->kind == EVENT_GPU_MEMORY) {
        add_record(transcript, RECORD_GPU_MEMORY, event)->record.gpu_memory =
            (struct gpu_memory_record){transcript->placement->pid, event->memory.device,
                                       GPU_MEMORY_FRAMEWORK, event->memory.held_bytes,
                                       event->memory.used_bytes};
    } else if (is_known_already(transcript->placement, event)) {
        return;
    } else if (event->kind == EVENT_GPU_OP) {
        add_gpu_op(transcript, event);
    } else if (event->kind == EVENT_DRIVER_WORK) {
        add_driver_work(transcript, event);
    } else {
        add_gpu_call(transcript, event);
    }
}

static void add_event(void *context, const struct event *event)
{
    struct transcript *transcript = context;
    struct period bounds = transcript->placement->bounds;

    if (is_on_host(event) && !transcript->profile->tracks.items[event->host.track].events)
        return;
    /* A time from before the capture's clock began has wrapped round, and so is after its end. */
    if (event->period.start_ns < bounds.start_ns || event->period.start_ns > bounds.end_ns ||
        event->period.end_ns > bounds.end_ns) {
        transcript->placement->outside_events++;
        return;
    }
    write_until(transcript, event->period.start_ns);
    if (transcript->waiting.count < MAX_OPEN_EVENTS)
        add_placed(transcript, event);
    else
        transcript->profile->losses[LOSS_OVER_LIMIT]++;
}

struct period placed_period(const struct profile *profile, const struct placement *placement)
{
    int64_t start_ns = (int64_t)(profile->period.start_ns + placement->shift_ns);
    int64_t end_ns = (int64_t)(profile->period.end_ns + placement->shift_ns);

    return period_clip(
        (struct period){start_ns > 0 ? (uint64_t)start_ns : 0, end_ns > 0 ? (uint64_t)end_ns : 0},
        placement->bounds);
}

static void introduce(const struct profile *profile, uint32_t pid, uint64_t time_ns,
                      struct capture_writer *writer)
{
    vector_for_each (track, &profile->tracks)
        if (track->events)
            capture_add(writer, &(struct record){RECORD_THREAD, time_ns,
                                                 .thread = {track->tid, pid, .event = THREAD_NAMED,
                                                            .name = track->name}});
    vector_for_each (notice, &profile->notices.strings)
        capture_add(writer, &(struct record){RECORD_NOTICE, time_ns, .notice = {*notice}});
}

static void converted_stack_destroy(struct converted_stack *converted)
{
    free(converted->text);
    free(converted);
}

static void transcript_destroy(struct transcript *transcript)
{
    for (size_t i = 0; i < transcript->profile->tracks.count; i++) {
        vector_deinit(&transcript->tracks[i].operators);
        vector_deinit(&transcript->tracks[i].frames);
    }
    vector_for_each (spare, &transcript->spare)
        free(*spare);
    vector_deinit(&transcript->spare);
    vector_deinit(&transcript->waiting);
    vector_deinit(&transcript->stack);
    hash_destroy(transcript->converted, converted_stack_destroy);
    step_marks_deinit(&transcript->marks);
    free(transcript->tracks);
    free(transcript);
}

/* Says that the GPU was traced in the part of the profile that the capture lacked. */
static void describe_gpu(const struct profile *profile, const struct placement *placement,
                         struct capture_writer *writer)
{
    struct period period = placed_period(profile, placement);
    struct gpu_status_record status = {placement->pid, GPU_TRACING, profile->profiler};

    vector_for_each (own, &placement->own_gpu) {
        if (own->start_ns <= period.start_ns)
            period.start_ns = max_u64(period.start_ns, own->end_ns);
        else
            period.end_ns = min_u64(period.end_ns, own->start_ns - 1);
    }
    capture_add(writer, &(struct record){RECORD_GPU_STATUS, period.start_ns, .gpu_status = status});
    for (size_t i = 0; !placement->own_gpu.count && i < profile->devices.count; i++) {
        struct record record = {RECORD_GPU_DEVICE, period.start_ns,
                                .gpu_device = profile->devices.items[i]};

        record.gpu_device.pid = placement->pid;
        capture_add(writer, &record);
    }
    status.state = GPU_FINISHED;
    capture_add(writer, &(struct record){RECORD_GPU_STATUS, period.end_ns, .gpu_status = status});
}

struct error *transcribe(struct profile *profile, struct placement *placement,
                         struct capture_writer *writer)
{
    struct transcript *transcript = allocate(1, sizeof(*transcript));
    uint64_t gpu_ops = placement->gpu_ops;

    transcript->profile = profile;
    transcript->placement = placement;
    transcript->writer = writer;
    transcript->tracks = allocate(profile->tracks.count, sizeof(*transcript->tracks));
    step_marks_init(&transcript->marks, profile, placement->pid, writer);
    introduce(profile, placement->pid, placed_period(profile, placement).start_ns, writer);
    struct error *error =
        event_store_replay(profile->store, profile->runs, profile->base_ns + placement->shift_ns,
                           add_event, transcript);

    write_until(transcript, UINT64_MAX);
    step_marks_finish(&transcript->marks);
    if (placement->gpu_ops > gpu_ops)
        describe_gpu(profile, placement, writer);
    transcript_destroy(transcript);
    return error;
}

void add_import_losses(struct capture_writer *writer, uint64_t time_ns,
                       const uint64_t losses[IMPORT_LOSSES])
{
    for (size_t i = 0; i < IMPORT_LOSSES; i++)
        capture_add(writer,
                    &(struct record){RECORD_LOSS, time_ns, .loss = {loss_names[i], losses[i]}});
}

enum import_loss import_loss_named(const char *counter)
{
    enum import_loss loss = 0;

    while (loss < IMPORT_LOSSES && strcmp(counter ?: "", loss_names[loss]) != 0)
        loss++;
    return loss;
}
