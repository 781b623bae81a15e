// SPDX-License-Identifier: BSD-2-Clause
#include "import/torch_trace.h"

#include "base/hash.h"
#include "base/text.h"
#include "base/units.h"
#include "import/cuda_names.h"
#include "import/json.h"

#define ABSENT INT64_MIN
#define MICROSECOND_DECIMALS 3
#define DEVICE_TYPE_CUDA 1

enum category {
    CATEGORY_UNKNOWN,
    CATEGORY_OPERATOR,
    CATEGORY_ANNOTATION,
    CATEGORY_PYTHON,
    CATEGORY_CALL,
    CATEGORY_KERNEL,
    CATEGORY_COPY,
    CATEGORY_MEMSET,
    CATEGORY_DERIVED, /* it repeats other events, or is about the profiler itself */
};

/* The commonest first. The capitalised names are those of 2021. */
static const struct {
    const char *name;
    enum category category;
} categories[] = {
    {"cpu_op", CATEGORY_OPERATOR},
    {"Operator", CATEGORY_OPERATOR},
    {"python_function", CATEGORY_PYTHON},
    {"cuda_runtime", CATEGORY_CALL},
    {"Runtime", CATEGORY_CALL},
    {"kernel", CATEGORY_KERNEL},
    {"Kernel", CATEGORY_KERNEL},
    {"cuda_driver", CATEGORY_CALL},
    {"gpu_memcpy", CATEGORY_COPY},
    {"Memcpy", CATEGORY_COPY},
    {"gpu_memset", CATEGORY_MEMSET},
    {"Memset", CATEGORY_MEMSET},
    {"user_annotation", CATEGORY_ANNOTATION},
    {"gpu_user_annotation", CATEGORY_DERIVED},
    {"cuda_sync", CATEGORY_DERIVED},
    {"overhead", CATEGORY_DERIVED},
    {"Trace", CATEGORY_DERIVED},
};

/* Keys come in any order, so an event is gathered whole before it is understood. */
struct numbers {
    int64_t start_ns, duration_ns, pid, tid;
    int64_t correlation, device, stream, bytes, registers, shared_bytes, graph;
    int64_t memory_type, memory_device, held_bytes, used_bytes;
    int64_t grid[3], block[3];
};

struct reader {
    struct profile *profile;
    struct source *source;
    struct numbers blank;
    struct numbers numbers;
    char phase;
    uint32_t call_stack;
    uint32_t caller_line;
    struct json_text key, value, name, category, given_name;
};

static int64_t read_number(struct reader *reader, int decimals)
{
    int64_t number;

    return json_number(reader->source, decimals, &reader->value, &number) ? number : ABSENT;
}

static uint64_t size_or_zero(int64_t number)
{
    return number > 0 ? (uint64_t)number : 0;
}

static uint32_t read_u32(struct reader *reader)
{
    return (uint32_t)size_or_zero(read_number(reader, 0));
}

/* A thread that has a name for its id gets a number that no kernel gives. */
static int64_t read_thread_id(struct reader *reader)
{
    int64_t id = read_number(reader, 0);

    return id != ABSENT ? id : -1 - (int64_t)hash_bytes(reader->value.bytes, reader->value.length);
}

static void read_triple(struct reader *reader, int64_t *triple)
{
    if (!json_enter(reader->source, '['))
        return;
    for (size_t i = 0; json_element(reader->source); i++) {
        int64_t number = read_number(reader, 0);

        if (i < 3)
            triple[i] = number;
    }
}

static int64_t *number_argument(struct numbers *numbers, const struct json_text *key)
{
    return json_is(key, "correlation")            ? &numbers->correlation
           : json_is(key, "device")               ? &numbers->device
           : json_is(key, "stream")               ? &numbers->stream
           : json_is(key, "bytes")                ? &numbers->bytes
           : json_is(key, "registers per thread") ? &numbers->registers
           : json_is(key, "shared memory")        ? &numbers->shared_bytes
           : json_is(key, "graph id")             ? &numbers->graph
           : json_is(key, "Device Type")          ? &numbers->memory_type
           : json_is(key, "Device Id")            ? &numbers->memory_device
           : json_is(key, "Total Reserved")       ? &numbers->held_bytes
           : json_is(key, "Total Allocated")      ? &numbers->used_bytes
                                                  : NULL;
}

static void read_arguments(struct reader *reader)
{
    struct source *source = reader->source;
    struct json_text *key = &reader->key, *value = &reader->value;

    while (json_member(source, key)) {
        int64_t *number = number_argument(&reader->numbers, key);

        if (number) {
            *number = read_number(reader, 0);
        } else if (json_is(key, "grid")) {
            read_triple(reader, reader->numbers.grid);
        } else if (json_is(key, "block")) {
            read_triple(reader, reader->numbers.block);
        } else if (json_is(key, "name")) {
            json_scalar(source, &reader->given_name);
        } else if (json_is(key, "Call stack")) {
            json_scalar(source, value);
            reader->call_stack = event_store_name(reader->profile->store, value->bytes);
        } else if (json_is(key, "CallFrom")) {
            json_scalar(source, value);
            reader->caller_line =
                (uint32_t)strtoul((strrchr(value->bytes, ':') ?: ":") + 1, NULL, 10);
        } else {
            json_skip(source);
        }
    }
}

static void gather_event(struct reader *reader)
{
    struct source *source = reader->source;
    struct json_text *key = &reader->key;

    reader->numbers = reader->blank;
    reader->phase = reader->name.bytes[0] = reader->category.bytes[0] = '\0';
    reader->given_name.bytes[0] = '\0';
    reader->name.length = reader->call_stack = reader->caller_line = 0;
    while (json_member(source, key)) {
        if (json_is(key, "ph")) {
            json_scalar(source, &reader->value);
            reader->phase = reader->value.bytes[0];
        } else if (json_is(key, "cat")) {
            json_scalar(source, &reader->category);
        } else if (json_is(key, "name")) {
            json_scalar(source, &reader->name);
        } else if (json_is(key, "pid")) {
            reader->numbers.pid = read_number(reader, 0);
        } else if (json_is(key, "tid")) {
            reader->numbers.tid = read_thread_id(reader);
        } else if (json_is(key, "ts")) {
            reader->numbers.start_ns = read_number(reader, MICROSECOND_DECIMALS);
        } else if (json_is(key, "dur")) {
            reader->numbers.duration_ns = read_number(reader, MICROSECOND_DECIMALS);
        } else if (!json_is(key, "args")) {
            json_skip(source);
        } else if (json_enter(source, '{')) {
            read_arguments(reader);
        }
    }
}

static void note_role(struct event *event, const char *name)
{
    static const char step[] = "ProfilerStep#";

    if (starts_with(name, step) && parse_signed(name + strlen(step), &event->host.step))
        event->role = ROLE_STEP;
    else if (starts_with(name, "enumerate(DataLoader)#") ||
             starts_with(name, "enumerate(DataPipe)#"))
        event->role = ROLE_FETCH;
    else if (starts_with(name, "autograd::engine::") || strstr(name, "AccumulateGrad"))
        event->role = ROLE_BACKWARD;
}

static bool is_pid(int64_t id)
{
    return id > 0 && id <= LARGEST_KERNEL_ID;
}

static void note_process(struct reader *reader)
{
    int64_t pid = reader->numbers.pid;

    if (!is_pid(pid))
        return;
    if (reader->profile->pid && pid != reader->profile->pid)
        source_fail(reader->source, source_offset(reader->source),
                    "this event is of a second process, as if traces had been joined (import the "
                    "files that torch.profiler wrote, all in one command)");
    reader->profile->pid = (uint32_t)pid;
}

/* An annotation may be repeated on the streams that it used, with the device for its pid. */
static void drop_repeated_annotations(struct profile *profile)
{
    int64_t pid = profile->pid;

    vector_for_each (track, &profile->tracks)
        if (!profile->pid && track->events && is_pid(track->pid) && track->pid > pid)
            pid = track->pid;
    profile->pid = (uint32_t)pid;
    vector_for_each (track, &profile->tracks)
        if (pid && track->pid != pid && track->annotations == track->events)
            *track = (struct track){track->id, track->pid};
}

static void add_host_event(struct reader *reader, enum category category)
{
    const struct numbers *numbers = &reader->numbers;
    struct profile *profile = reader->profile;
    char *name = reader->name.bytes;
    struct event event = {
        .correlation = (uint32_t)size_or_zero(numbers->correlation),
        .host = {.call_stack = reader->call_stack, .caller_line = reader->caller_line},
    };

    if (category == CATEGORY_PYTHON) {
        /* "<built-in method add of set object at 0x7f...>" would be a new name for each object. */
        char *address = *name == '<' ? strstr(name, " at 0x") : NULL;

        event.kind = EVENT_FRAME;
        if (address)
            memcpy(address, ">", sizeof(">"));
    } else if (category == CATEGORY_CALL) {
        event.kind = cuda_call_kind(name);
    } else {
        /* Annotations were operators until PyTorch 1.13. Its own have a # in their names. */
        event.kind = category == CATEGORY_ANNOTATION || strchr(name, '#') ? EVENT_ANNOTATION
                                                                          : EVENT_OPERATOR;
        note_role(&event, name);
    }
    if (event.kind != EVENT_ANNOTATION)
        note_process(reader);
    event.name = event_store_name(profile->store, name);
    profile_add_on_host(profile, &event, profile_track(profile, numbers->pid, numbers->tid),
                        numbers->start_ns, numbers->duration_ns);
}

/* "Memcpy HtoD (Pageable -> Device)" */
static void describe_copy(struct event *event, const char *name)
{
    const char *from = strchr(name, '('), *to = strstr(name, "-> ");

    event->gpu.kind = copy_kind(name);
    event->gpu.from_memory = from ? memory_kind(from + 1) : MEMORY_UNKNOWN;
    event->gpu.to_memory = to ? memory_kind(to + strlen("-> ")) : MEMORY_UNKNOWN;
}

static void add_gpu_op(struct reader *reader, enum category category)
{
    const struct numbers *numbers = &reader->numbers;
    /* A copy between devices has no "device", but like all GPU work it has one for its pid. */
    int64_t device = numbers->device != ABSENT ? numbers->device : numbers->pid;
    struct event event = {
        .kind = EVENT_GPU_OP,
        .correlation = (uint32_t)size_or_zero(numbers->correlation),
        .gpu =
            {
                .kind = category == CATEGORY_MEMSET ? GPU_MEMSET : GPU_KERNEL,
                .device = (uint32_t)min_u64((uint64_t)device, UINT32_MAX),
                .stream = (uint32_t)size_or_zero(numbers->stream != ABSENT ? numbers->stream
                                                                           : numbers->tid),
                .registers = (uint32_t)size_or_zero(numbers->registers),
                .static_shared_bytes = (uint32_t)size_or_zero(numbers->shared_bytes),
                .graph = (uint32_t)size_or_zero(numbers->graph),
                .bytes = size_or_zero(numbers->bytes),
            },
    };

    for (size_t i = 0; i < 3; i++) {
        event.gpu.grid[i] = (uint32_t)size_or_zero(numbers->grid[i]);
        event.gpu.block[i] = (uint32_t)size_or_zero(numbers->block[i]);
    }
    if (category == CATEGORY_KERNEL)
        event.name = event_store_name(reader->profile->store, reader->name.bytes);
    else if (category == CATEGORY_COPY)
        describe_copy(&event, reader->name.bytes);
    /* CUPTI gives 0 for a time that it does not know. */
    profile_add(reader->profile, &event, numbers->start_ns ?: ABSENT, numbers->duration_ns);
}

static void add_memory(struct reader *reader)
{
    const struct numbers *numbers = &reader->numbers;
    struct event event = {
        .kind = EVENT_GPU_MEMORY,
        .memory = {(uint32_t)size_or_zero(numbers->memory_device),
                   size_or_zero(numbers->held_bytes), size_or_zero(numbers->used_bytes)},
    };

    if (numbers->memory_type != DEVICE_TYPE_CUDA)
        return;
    if (numbers->used_bytes != ABSENT)
        profile_add(reader->profile, &event, numbers->start_ns, 0);
    else
        profile_notice(reader->profile, "GPU memory is not shown: this PyTorch wrote the size of "
                                        "each allocation, but not how much was in use.");
}

/* "thread 25772 (python)". Streams are named in the same way, but not so. */
static void name_thread(struct reader *reader)
{
    char *given = reader->given_name.bytes, *name = strchr(given, '(');
    struct track *track = NULL;

    if (name && starts_with(given, "thread ") && ends_with(given, ")"))
        track = profile_track(reader->profile, reader->numbers.pid, reader->numbers.tid);
    if (!track)
        return;
    given[strlen(given) - 1] = '\0';
    track->name = profile_keep(reader->profile, name + 1);
}

static void add_span(struct reader *reader)
{
    enum category category = CATEGORY_UNKNOWN;

    for (size_t i = 0; i < ARRAY_LENGTH(categories) && !category; i++)
        if (strcmp(reader->category.bytes, categories[i].name) == 0)
            category = categories[i].category;
    if (category == CATEGORY_UNKNOWN)
        reader->profile->losses[LOSS_UNKNOWN]++;
    else if (category <= CATEGORY_CALL)
        add_host_event(reader, category);
    else if (category != CATEGORY_DERIVED)
        add_gpu_op(reader, category);
}

static void add_event(struct reader *reader)
{
    switch (reader->phase) {
    case 'X':
        add_span(reader);
        break;
    case 'i':
        if (json_is(&reader->name, "[memory]"))
            add_memory(reader);
        else if (json_is(&reader->name, "[OutOfMemory]"))
            profile_notice(reader->profile,
                           "PyTorch's allocator ran out of memory while profiled.");
        break;
    case 'M':
        if (json_is(&reader->name, "thread_name"))
            name_thread(reader);
        break;
    case 's': /* arrows, which correlation ids give us */
    case 't':
    case 'f':
        break;
    default:
        reader->profile->losses[reader->phase ? LOSS_UNKNOWN : LOSS_UNUSABLE]++;
    }
}

static void read_events(struct reader *reader)
{
    while (json_element(reader->source)) {
        if (!json_enter(reader->source, '{')) {
            reader->profile->losses[LOSS_UNUSABLE]++;
            continue;
        }
        gather_event(reader);
        add_event(reader);
    }
}

static void read_device(struct reader *reader)
{
    struct json_text *key = &reader->key;
    struct gpu_device_record device = {0};

    while (json_member(reader->source, key)) {
        if (json_is(key, "id")) {
            device.device = read_u32(reader);
        } else if (json_is(key, "name")) {
            json_scalar(reader->source, &reader->value);
            device.name = profile_keep(reader->profile, reader->value.bytes);
        } else if (json_is(key, "totalGlobalMem")) {
            device.memory_bytes = size_or_zero(read_number(reader, 0));
        } else if (json_is(key, "computeMajor")) {
            device.compute_major = read_u32(reader);
        } else if (json_is(key, "computeMinor")) {
            device.compute_minor = read_u32(reader);
        } else if (json_is(key, "numSms")) {
            device.multiprocessors = read_u32(reader);
        } else {
            json_skip(reader->source);
        }
    }
    profile_add_device(reader->profile, device);
}

static void read_rank(struct reader *reader)
{
    struct profile *profile = reader->profile;

    while (json_member(reader->source, &reader->key)) {
        if (json_is(&reader->key, "rank")) {
            int64_t rank = read_number(reader, 0);

            profile->has_rank = rank >= 0 && rank <= UINT32_MAX;
            profile->rank = (uint32_t)size_or_zero(rank);
        } else if (json_is(&reader->key, "world_size")) {
            profile->world_size = read_u32(reader);
        } else {
            json_skip(reader->source);
        }
    }
}

static void read_top_level(struct reader *reader)
{
    struct source *source = reader->source;
    struct json_text *key = &reader->key;

    while (json_member(source, key)) {
        if (json_is(key, "traceEvents")) {
            if (json_enter(source, '['))
                read_events(reader);
        } else if (json_is(key, "deviceProperties")) {
            for (bool is_list = json_enter(source, '['); is_list && json_element(source);)
                if (json_enter(source, '{'))
                    read_device(reader);
        } else if (json_is(key, "distributedInfo")) {
            if (json_enter(source, '{'))
                read_rank(reader);
        } else if (json_is(key, "baseTimeNanoseconds")) {
            reader->profile->base_ns = size_or_zero(read_number(reader, 0));
        } else if (json_is(key, "host_name")) {
            json_scalar(source, &reader->value);
            reader->profile->host = profile_keep(reader->profile, reader->value.bytes);
        } else {
            json_skip(source);
        }
    }
}

struct error *torch_trace_read(struct profile *profile, struct source *source)
{
    AUTO_FREE struct reader *reader = allocate(1, sizeof(*reader));
    int64_t *blank = (int64_t *)&reader->blank;

    reader->profile = profile;
    reader->source = source;
    for (size_t i = 0; i < sizeof(reader->blank) / sizeof(*blank); i++)
        blank[i] = ABSENT;
    profile->framework = "PyTorch";
    profile->profiler = "torch.profiler";

    /* A Chrome trace may be the bare list of its events. */
    if (json_peek(source) == '[' && json_enter(source, '['))
        read_events(reader);
    else if (json_enter(source, '{'))
        read_top_level(reader);
    json_finish(source);
    drop_repeated_annotations(profile);
    if (!profile->events)
        source_fail(source, source_offset(source),
                    "the JSON ends with no event of torch.profiler's (name a file from its "
                    "export_chrome_trace, or for TensorFlow and JAX the .xplane.pb)");
    return take(source->error);
}
