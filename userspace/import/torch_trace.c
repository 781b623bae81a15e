// SPDX-License-Identifier: BSD-2-Clause
/*
 * Reads torch.profiler's JSON. The first half of this file converts one JSON event to a struct
 * event. The second half parses the JSON.
 */
#include "import/torch_trace.h"

#include <stdio.h>

#include "base/hash.h"
#include "base/text.h"
#include "base/units.h"
#include "import/cuda_names.h"
#include "import/input/json.h"

#define DEVICE_TYPE_CUDA 1
#define MICROSECOND_DECIMALS 3
#define ABSENT INT64_MIN

/* The numeric fields of an event. A field that the event lacks is ABSENT. */
struct torch_numbers {
    int64_t start_ns, duration_ns, pid, tid;
    int64_t correlation, device, stream, bytes, registers, shared_bytes, graph;
    int64_t memory_device_type, memory_device, held_bytes, used_bytes;
    int64_t grid[3], block[3];
};

/* One JSON event. Its keys come in any order, so it is read whole before it is converted. */
struct torch_event {
    struct torch_numbers numbers;
    char phase;          /* "ph", the Chrome trace's type of event */
    uint32_t call_stack; /* an id in the store's names */
    uint32_t caller_line;
    struct json_text name, category, name_argument;
};

static inline uint64_t nonnegative(int64_t number)
{
    return number > 0 ? (uint64_t)number : 0;
}

/* What an event's "cat" key says that it is. */
enum category {
    CATEGORY_UNKNOWN,
    CATEGORY_OPERATOR,
    CATEGORY_ANNOTATION,
    CATEGORY_PYTHON,
    CATEGORY_CUDA_CALL,
    CATEGORY_KERNEL,
    CATEGORY_COPY,
    CATEGORY_MEMSET,
    CATEGORY_OVERHEAD,
    CATEGORY_IGNORED, /* it repeats other events, or is about the profiler itself */
};

/* The most common come first. PyTorch used the capitalised names in 2021. */
static const struct {
    const char *name;
    enum category category;
} categories[] = {
    {"cpu_op", CATEGORY_OPERATOR},
    {"Operator", CATEGORY_OPERATOR},
    {"python_function", CATEGORY_PYTHON},
    {"cuda_runtime", CATEGORY_CUDA_CALL},
    {"Runtime", CATEGORY_CUDA_CALL},
    {"kernel", CATEGORY_KERNEL},
    {"Kernel", CATEGORY_KERNEL},
    {"cuda_driver", CATEGORY_CUDA_CALL},
    {"gpu_memcpy", CATEGORY_COPY},
    {"Memcpy", CATEGORY_COPY},
    {"gpu_memset", CATEGORY_MEMSET},
    {"Memset", CATEGORY_MEMSET},
    {"user_annotation", CATEGORY_ANNOTATION},
    {"gpu_user_annotation", CATEGORY_IGNORED},
    {"cuda_sync", CATEGORY_IGNORED},
    {"overhead", CATEGORY_OVERHEAD},
    {"Trace", CATEGORY_IGNORED},
};

static void classify_role(struct event *event, const char *name)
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
    return id > 0 && id <= MAX_KERNEL_TID;
}

static void set_or_check_pid(struct profile *profile, struct input_file *input,
                             const struct torch_event *raw)
{
    int64_t pid = raw->numbers.pid;

    if (!is_pid(pid))
        return;
    if (profile->pid && pid != profile->pid)
        input_file_fail(
            input, input_file_offset(input),
            "this event is from a second process, as if traces had been joined (import the "
            "files that torch.profiler wrote, all in one command)");
    profile->pid = (uint32_t)pid;
}

/*
 * Kineto may repeat an annotation on the GPU streams that it used, with the device number as its
 * pid. Drop those tracks. If the profile has only annotations, take the largest pid as the
 * process's.
 */
static void drop_repeated_annotations(struct profile *profile)
{
    int64_t pid = profile->pid;

    vector_for_each (track, &profile->tracks)
        if (!profile->pid && track->events && is_pid(track->pid) && track->pid > pid)
            pid = track->pid;
    profile->pid = (uint32_t)pid;
    vector_for_each (track, &profile->tracks)
        if (pid && track->pid != pid && track->annotations == track->events)
            *track = (struct track){.id = track->id, .pid = track->pid};
}

static void add_host_event(struct profile *profile, struct input_file *input,
                           struct torch_event *raw, enum category category)
{
    const struct torch_numbers *numbers = &raw->numbers;
    char *name = raw->name.bytes;
    struct event event = {
        .correlation = (uint32_t)nonnegative(numbers->correlation),
        .host = {.call_stack = raw->call_stack, .caller_line = raw->caller_line},
    };

    if (category == CATEGORY_PYTHON) {
        /*
         * Drop the address from "<built-in method add of set object at 0x7f...>". Otherwise each
         * object would add a new name.
         */
        char *address = *name == '<' ? strstr(name, " at 0x") : NULL;

        event.kind = EVENT_FRAME;
        if (address)
            memcpy(address, ">", sizeof(">"));
    } else if (category == CATEGORY_CUDA_CALL) {
        event.kind = cuda_call_kind(name);
    } else {
        /*
         * Before PyTorch 1.13, annotations had the category of operators. PyTorch's own annotations
         * can still be recognised by a # in their names.
         */
        event.kind = category == CATEGORY_ANNOTATION || strchr(name, '#') ? EVENT_ANNOTATION
                                                                          : EVENT_OPERATOR;
        classify_role(&event, name);
    }
    if (event.kind != EVENT_ANNOTATION)
        set_or_check_pid(profile, input, raw);
    event.name = event_store_intern(profile->store, name);
    profile_add_on_host(profile, &event, profile_track(profile, numbers->pid, numbers->tid),
                        numbers->start_ns, numbers->duration_ns);
}

/* Parses a name such as "Memcpy HtoD (Pageable -> Device)". */
static void describe_copy(struct event *event, const char *name)
{
    const char *parenthesis = strchr(name, '('), *arrow = strstr(name, "-> ");

    event->gpu.kind = copy_kind(name);
    event->gpu.from_memory = parenthesis ? memory_kind(parenthesis + 1) : MEMORY_UNKNOWN;
    event->gpu.to_memory = arrow ? memory_kind(arrow + strlen("-> ")) : MEMORY_UNKNOWN;
}

static void add_gpu_op(struct profile *profile, const struct torch_event *raw,
                       enum category category)
{
    const struct torch_numbers *numbers = &raw->numbers;
    /*
     * A copy between devices has no "device" key. But every GPU event has its device's number as
     * its "pid".
     */
    int64_t device = numbers->device != ABSENT ? numbers->device : numbers->pid;
    int64_t stream = numbers->stream != ABSENT ? numbers->stream : numbers->tid;
    struct event event = {
        .kind = EVENT_GPU_OP,
        .correlation = (uint32_t)nonnegative(numbers->correlation),
        .gpu =
            {
                .kind = category == CATEGORY_MEMSET ? GPU_MEMSET : GPU_KERNEL,
                .device = (uint32_t)min_u64((uint64_t)device, UINT32_MAX),
                .stream = (uint32_t)nonnegative(stream),
                .registers = (uint32_t)nonnegative(numbers->registers),
                .static_shared_bytes = (uint32_t)nonnegative(numbers->shared_bytes),
                .graph = (uint32_t)nonnegative(numbers->graph),
                .bytes = nonnegative(numbers->bytes),
            },
    };

    for (size_t i = 0; i < 3; i++) {
        event.gpu.grid[i] = (uint32_t)nonnegative(numbers->grid[i]);
        event.gpu.block[i] = (uint32_t)nonnegative(numbers->block[i]);
    }
    if (category == CATEGORY_KERNEL)
        event.name = event_store_intern(profile->store, raw->name.bytes);
    else if (category == CATEGORY_COPY)
        describe_copy(&event, raw->name.bytes);
    /* CUPTI gives 0 for a time that it does not know. */
    profile_add(profile, &event, numbers->start_ns ?: ABSENT, numbers->duration_ns);
}

static void add_memory(struct profile *profile, const struct torch_event *raw)
{
    const struct torch_numbers *numbers = &raw->numbers;
    struct event event = {
        .kind = EVENT_GPU_MEMORY,
        .memory = {.device = (uint32_t)nonnegative(numbers->memory_device),
                   .held_bytes = nonnegative(numbers->held_bytes),
                   .used_bytes = nonnegative(numbers->used_bytes)},
    };

    if (numbers->memory_device_type != DEVICE_TYPE_CUDA)
        return;
    if (numbers->used_bytes != ABSENT)
        profile_add(profile, &event, numbers->start_ns, 0);
    else
        profile_notice(profile, "GPU memory is not shown: this PyTorch wrote the size of "
                                "each allocation, but not how much was in use.");
}

/*
 * Parses a name such as "thread 25772 (python)". Streams have thread_name events too, but their
 * names have another form.
 */
static void set_thread_name(struct profile *profile, struct torch_event *raw)
{
    char *label = raw->name_argument.bytes, *name = strchr(label, '(');
    struct track *track = NULL;

    if (name && starts_with(label, "thread ") && ends_with(label, ")"))
        track = profile_track(profile, raw->numbers.pid, raw->numbers.tid);
    if (!track)
        return;
    label[strlen(label) - 1] = '\0';
    track->name = profile_intern(profile, name + 1);
}

static void add_complete_event(struct profile *profile, struct input_file *input,
                               struct torch_event *raw)
{
    enum category category = CATEGORY_UNKNOWN;

    for (size_t i = 0; i < ARRAY_LENGTH(categories) && !category; i++)
        if (strcmp(raw->category.bytes, categories[i].name) == 0)
            category = categories[i].category;
    if (category == CATEGORY_UNKNOWN)
        profile->losses[LOSS_UNKNOWN_KIND]++;
    else if (category <= CATEGORY_CUDA_CALL)
        add_host_event(profile, input, raw, category);
    else if (category == CATEGORY_OVERHEAD)
        profile_add(profile,
                    &(struct event){.kind = EVENT_DRIVER_WORK,
                                    .name = event_store_intern(profile->store, raw->name.bytes)},
                    raw->numbers.start_ns, raw->numbers.duration_ns);
    else if (category != CATEGORY_IGNORED)
        add_gpu_op(profile, raw, category);
}

static void add_event(struct profile *profile, struct input_file *input, struct torch_event *raw)
{
    switch (raw->phase) {
    case 'X':
        add_complete_event(profile, input, raw);
        break;
    case 'i':
        if (json_is(&raw->name, "[memory]"))
            add_memory(profile, raw);
        else if (json_is(&raw->name, "[OutOfMemory]"))
            profile_notice(profile, "PyTorch's allocator ran out of memory while profiled.");
        break;
    case 'M':
        if (json_is(&raw->name, "thread_name"))
            set_thread_name(profile, raw);
        break;
    case 's': /* flow events; correlation ids give the same links */
    case 't':
    case 'f':
        break;
    default:
        profile->losses[raw->phase ? LOSS_UNKNOWN_KIND : LOSS_UNUSABLE]++;
    }
}

struct reader {
    struct profile *profile;
    struct input_file *input;
    struct torch_numbers absent_numbers; /* all ABSENT; each event starts as a copy */
    struct torch_event event;
    struct json_text key, value;
};

static int64_t read_number(struct reader *reader, int decimals)
{
    int64_t number;

    return json_number(reader->input, decimals, &reader->value, &number) ? number : ABSENT;
}

static uint32_t read_u32(struct reader *reader)
{
    return (uint32_t)nonnegative(read_number(reader, 0));
}

/* If the tid is a string, it is hashed to a negative number, which cannot be a kernel's tid. */
static int64_t read_thread_id(struct reader *reader)
{
    int64_t id = read_number(reader, 0);

    return id != ABSENT ? id : -1 - (int64_t)hash_bytes(reader->value.bytes, reader->value.length);
}

static void read_triple(struct reader *reader, int64_t *triple)
{
    if (!json_enter(reader->input, '['))
        return;
    for (size_t i = 0; json_next_element(reader->input); i++) {
        int64_t number = read_number(reader, 0);

        if (i < 3)
            triple[i] = number;
    }
}

static int64_t *number_for_key(struct torch_numbers *numbers, const struct json_text *key)
{
    if (json_is(key, "correlation"))
        return &numbers->correlation;
    if (json_is(key, "device"))
        return &numbers->device;
    if (json_is(key, "stream"))
        return &numbers->stream;
    if (json_is(key, "bytes"))
        return &numbers->bytes;
    if (json_is(key, "registers per thread"))
        return &numbers->registers;
    if (json_is(key, "shared memory"))
        return &numbers->shared_bytes;
    if (json_is(key, "graph id"))
        return &numbers->graph;
    if (json_is(key, "Device Type"))
        return &numbers->memory_device_type;
    if (json_is(key, "Device Id"))
        return &numbers->memory_device;
    if (json_is(key, "Total Reserved"))
        return &numbers->held_bytes;
    if (json_is(key, "Total Allocated"))
        return &numbers->used_bytes;
    return NULL;
}

static void read_arguments(struct reader *reader)
{
    struct input_file *input = reader->input;
    struct json_text *key = &reader->key, *value = &reader->value;

    while (json_next_member(input, key)) {
        int64_t *number = number_for_key(&reader->event.numbers, key);

        if (number) {
            *number = read_number(reader, 0);
        } else if (json_is(key, "grid")) {
            read_triple(reader, reader->event.numbers.grid);
        } else if (json_is(key, "block")) {
            read_triple(reader, reader->event.numbers.block);
        } else if (json_is(key, "name")) {
            json_scalar(input, &reader->event.name_argument);
        } else if (json_is(key, "Call stack")) {
            json_scalar(input, value);
            reader->event.call_stack = event_store_intern(reader->profile->store, value->bytes);
        } else if (json_is(key, "CallFrom")) {
            json_scalar(input, value);
            const char *colon = strrchr(value->bytes, ':'); /* as in "train.py:12" */

            reader->event.caller_line = colon ? (uint32_t)strtoul(colon + 1, NULL, 10) : 0;
        } else {
            json_skip(input);
        }
    }
}

static void read_event(struct reader *reader)
{
    struct input_file *input = reader->input;
    struct json_text *key = &reader->key;

    reader->event.numbers = reader->absent_numbers;
    reader->event.phase = '\0';
    reader->event.name.bytes[0] = '\0';
    reader->event.name.length = 0;
    reader->event.category.bytes[0] = '\0';
    reader->event.name_argument.bytes[0] = '\0';
    reader->event.call_stack = 0;
    reader->event.caller_line = 0;
    while (json_next_member(input, key)) {
        if (json_is(key, "ph")) {
            json_scalar(input, &reader->value);
            reader->event.phase = reader->value.bytes[0];
        } else if (json_is(key, "cat")) {
            json_scalar(input, &reader->event.category);
        } else if (json_is(key, "name")) {
            json_scalar(input, &reader->event.name);
        } else if (json_is(key, "pid")) {
            reader->event.numbers.pid = read_number(reader, 0);
        } else if (json_is(key, "tid")) {
            reader->event.numbers.tid = read_thread_id(reader);
        } else if (json_is(key, "ts")) {
            reader->event.numbers.start_ns = read_number(reader, MICROSECOND_DECIMALS);
        } else if (json_is(key, "dur")) {
            reader->event.numbers.duration_ns = read_number(reader, MICROSECOND_DECIMALS);
        } else if (!json_is(key, "args")) {
            json_skip(input);
        } else if (json_enter(input, '{')) {
            read_arguments(reader);
        }
    }
}

static void read_events(struct reader *reader, bool may_be_unclosed)
{
    while ((!may_be_unclosed || json_peek(reader->input) != EOF) &&
           json_next_element(reader->input)) {
        if (!json_enter(reader->input, '{')) {
            reader->profile->losses[LOSS_UNUSABLE]++;
            continue;
        }
        read_event(reader);
        add_event(reader->profile, reader->input, &reader->event);
    }
}

static void read_device(struct reader *reader)
{
    struct json_text *key = &reader->key;
    struct gpu_device_record device = {0};

    while (json_next_member(reader->input, key)) {
        if (json_is(key, "id")) {
            device.device = read_u32(reader);
        } else if (json_is(key, "name")) {
            json_scalar(reader->input, &reader->value);
            device.name = profile_intern(reader->profile, reader->value.bytes);
        } else if (json_is(key, "totalGlobalMem")) {
            device.memory_bytes = nonnegative(read_number(reader, 0));
        } else if (json_is(key, "computeMajor")) {
            device.compute_major = read_u32(reader);
        } else if (json_is(key, "computeMinor")) {
            device.compute_minor = read_u32(reader);
        } else if (json_is(key, "numSms")) {
            device.multiprocessors = read_u32(reader);
        } else {
            json_skip(reader->input);
        }
    }
    profile_add_device(reader->profile, device);
}

static void read_rank(struct reader *reader)
{
    struct profile *profile = reader->profile;

    while (json_next_member(reader->input, &reader->key)) {
        if (json_is(&reader->key, "rank")) {
            int64_t rank = read_number(reader, 0);

            profile->has_rank = rank >= 0 && rank <= UINT32_MAX;
            profile->rank = (uint32_t)nonnegative(rank);
        } else if (json_is(&reader->key, "world_size")) {
            profile->world_size = read_u32(reader);
        } else {
            json_skip(reader->input);
        }
    }
}

static void read_top_level(struct reader *reader)
{
    struct input_file *input = reader->input;
    struct json_text *key = &reader->key;

    while (json_next_member(input, key)) {
        if (json_is(key, "traceEvents")) {
            if (json_enter(input, '['))
                read_events(reader, false);
        } else if (json_is(key, "deviceProperties")) {
            for (bool is_list = json_enter(input, '['); is_list && json_next_element(input);)
                if (json_enter(input, '{'))
                    read_device(reader);
        } else if (json_is(key, "distributedInfo")) {
            if (json_enter(input, '{'))
                read_rank(reader);
        } else if (json_is(key, "baseTimeNanoseconds")) {
            reader->profile->base_ns = nonnegative(read_number(reader, 0));
        } else if (json_is(key, "host_name")) {
            json_scalar(input, &reader->value);
            reader->profile->host = profile_intern(reader->profile, reader->value.bytes);
        } else {
            json_skip(input);
        }
    }
}

struct error *torch_trace_read(struct profile *profile, struct input_file *input)
{
    AUTO_FREE struct reader *reader = allocate(1, sizeof(*reader));
    int64_t *absent_numbers = (int64_t *)&reader->absent_numbers;

    reader->profile = profile;
    reader->input = input;
    for (size_t i = 0; i < sizeof(reader->absent_numbers) / sizeof(*absent_numbers); i++)
        absent_numbers[i] = ABSENT;
    profile->framework = "PyTorch";
    profile->profiler = "torch.profiler";

    /* A Chrome trace may be just an array of events, and its closing bracket is optional. */
    if (json_peek(input) == '[' && json_enter(input, '['))
        read_events(reader, true);
    else if (json_enter(input, '{'))
        read_top_level(reader);
    json_finish(input);
    drop_repeated_annotations(profile);
    profile->is_other_json = !profile->events && !input->error;
    if (!profile->events)
        input_file_fail(input, input_file_offset(input),
                        "the JSON ends with no event from torch.profiler (name a file that its "
                        "export_chrome_trace wrote, or the .xplane.pb of TensorFlow or JAX)");
    return take(input->error);
}
