// SPDX-License-Identifier: BSD-2-Clause
#include "import/torch_event.h"

#include "base/text.h"
#include "base/units.h"
#include "import/cuda_names.h"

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
    CATEGORY_OVERHEAD,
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
    {"overhead", CATEGORY_OVERHEAD},
    {"Trace", CATEGORY_DERIVED},
};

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

static void note_process(struct profile *profile, struct source *source,
                         const struct torch_event *from)
{
    int64_t pid = from->numbers.pid;

    if (!is_pid(pid))
        return;
    if (profile->pid && pid != profile->pid)
        source_fail(source, source_offset(source),
                    "this event is of a second process, as if traces had been joined (import the "
                    "files that torch.profiler wrote, all in one command)");
    profile->pid = (uint32_t)pid;
}

/* An annotation may be repeated on the streams that it used, with the device for its pid. */
void torch_drop_repeated_annotations(struct profile *profile)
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

static void add_host_event(struct profile *profile, struct source *source, struct torch_event *from,
                           enum category category)
{
    const struct torch_numbers *numbers = &from->numbers;
    char *name = from->name.bytes;
    struct event event = {
        .correlation = (uint32_t)size_or_zero(numbers->correlation),
        .host = {.call_stack = from->call_stack, .caller_line = from->caller_line},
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
        note_process(profile, source, from);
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

static void add_gpu_op(struct profile *profile, const struct torch_event *from,
                       enum category category)
{
    const struct torch_numbers *numbers = &from->numbers;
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
        event.name = event_store_name(profile->store, from->name.bytes);
    else if (category == CATEGORY_COPY)
        describe_copy(&event, from->name.bytes);
    /* CUPTI gives 0 for a time that it does not know. */
    profile_add(profile, &event, numbers->start_ns ?: ABSENT, numbers->duration_ns);
}

static void add_memory(struct profile *profile, const struct torch_event *from)
{
    const struct torch_numbers *numbers = &from->numbers;
    struct event event = {
        .kind = EVENT_GPU_MEMORY,
        .memory = {(uint32_t)size_or_zero(numbers->memory_device),
                   size_or_zero(numbers->held_bytes), size_or_zero(numbers->used_bytes)},
    };

    if (numbers->memory_type != DEVICE_TYPE_CUDA)
        return;
    if (numbers->used_bytes != ABSENT)
        profile_add(profile, &event, numbers->start_ns, 0);
    else
        profile_notice(profile, "GPU memory is not shown: this PyTorch wrote the size of "
                                "each allocation, but not how much was in use.");
}

/* "thread 25772 (python)". Streams are named in the same way, but not so. */
static void name_thread(struct profile *profile, struct torch_event *from)
{
    char *given = from->given_name.bytes, *name = strchr(given, '(');
    struct track *track = NULL;

    if (name && starts_with(given, "thread ") && ends_with(given, ")"))
        track = profile_track(profile, from->numbers.pid, from->numbers.tid);
    if (!track)
        return;
    given[strlen(given) - 1] = '\0';
    track->name = profile_keep(profile, name + 1);
}

static void add_span(struct profile *profile, struct source *source, struct torch_event *from)
{
    enum category category = CATEGORY_UNKNOWN;

    for (size_t i = 0; i < ARRAY_LENGTH(categories) && !category; i++)
        if (strcmp(from->category.bytes, categories[i].name) == 0)
            category = categories[i].category;
    if (category == CATEGORY_UNKNOWN)
        profile->losses[LOSS_UNKNOWN]++;
    else if (category <= CATEGORY_CALL)
        add_host_event(profile, source, from, category);
    else if (category == CATEGORY_OVERHEAD)
        profile_add(profile,
                    &(struct event){.kind = EVENT_DRIVER_WORK,
                                    .name = event_store_name(profile->store, from->name.bytes)},
                    from->numbers.start_ns, from->numbers.duration_ns);
    else if (category != CATEGORY_DERIVED)
        add_gpu_op(profile, from, category);
}

void torch_event_add(struct profile *profile, struct source *source, struct torch_event *from)
{
    switch (from->phase) {
    case 'X':
        add_span(profile, source, from);
        break;
    case 'i':
        if (json_is(&from->name, "[memory]"))
            add_memory(profile, from);
        else if (json_is(&from->name, "[OutOfMemory]"))
            profile_notice(profile, "PyTorch's allocator ran out of memory while profiled.");
        break;
    case 'M':
        if (json_is(&from->name, "thread_name"))
            name_thread(profile, from);
        break;
    case 's': /* arrows, which correlation ids give us */
    case 't':
    case 'f':
        break;
    default:
        profile->losses[from->phase ? LOSS_UNKNOWN : LOSS_UNUSABLE]++;
    }
}
