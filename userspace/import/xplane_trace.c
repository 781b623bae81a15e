// SPDX-License-Identifier: BSD-2-Clause
/*
 * Reads an XSpace. The first half of this file converts one XEvent to a struct event. The second
 * half parses the protobuf. An XSpace has a plane for each host or device. A plane has a line for
 * each thread or stream. Stats are the named values of a plane or an event.
 *
 * A plane stores the names of its events and stats after the events. So each plane is read in three
 * passes: for its own name, for the names of events and stats, and for the events.
 */
#include "import/xplane_trace.h"

#include "base/hash.h"
#include "base/text.h"
#include "base/units.h"
#include "import/cuda_names.h"
#include "import/input/protobuf.h"

#define MAX_TYPES (1 << 20) /* event types, or stat types, in one plane */
#define GPU_PLANE "/device:GPU:"
#define STALLPLANE_MARKER "stallplane_marker("
#define JITTED_CALL "PjitFunction("
#define GPU_ALLOCATOR "GPU_" /* followed by the device, as in GPU_0_bfc */

/* Field numbers, as in formats/xplane.proto. */
enum {
    SPACE_PLANE = 1,
    SPACE_ERROR,
    SPACE_WARNING,
    SPACE_HOST
};
enum {
    PLANE_NAME = 2,
    PLANE_LINE,
    PLANE_EVENT_TYPE,
    PLANE_STAT_TYPE,
    PLANE_STAT
};
enum {
    LINE_ID = 1,
    LINE_NAME,
    LINE_TIMESTAMP,
    LINE_EVENT
};
enum {
    EVENT_TYPE = 1,
    EVENT_OFFSET,
    EVENT_DURATION,
    EVENT_STAT,
    EVENT_OCCURRENCES
};
enum {
    STAT_TYPE = 1,
    STAT_REFERENCE = 7
};
enum {
    ENTRY_KEY = 1,
    ENTRY_VALUE
};
enum {
    TYPE_NAME = 2,
    TYPE_LABEL = 4
};

/* The stats of planes and events that we read. */
enum xstat {
    XSTAT_OTHER,
    XSTAT_STEP_NUMBER,
    XSTAT_STEP_NAME,
    XSTAT_GROUP,
    XSTAT_ELEMENT_SIZE,
    XSTAT_CORRELATION,
    XSTAT_KERNEL_DETAILS,
    XSTAT_COPY_DETAILS,
    XSTAT_MEMSET_DETAILS,
    XSTAT_GRAPH,
    XSTAT_TF_OP,
    XSTAT_HLO_OP,
    XSTAT_ALLOCATOR,
    XSTAT_BYTES_ALLOCATED,
    XSTAT_BYTES_RESERVED,
    XSTAT_BYTES_AVAILABLE,
    XSTAT_START_TIME,
    XSTAT_PROCESS,
    XSTAT_JAX_VERSION,
    XSTAT_DEVICE_NAME,
    XSTAT_COMPUTE_MAJOR,
    XSTAT_COMPUTE_MINOR,
    XSTAT_CORE_COUNT,
    XSTAT_CLOCK_RATE,
    XSTAT_MEMORY_SIZE,
    XSTAT_MEMORY_BANDWIDTH,
    XSTATS,
};

static const char *const xstat_names[XSTATS] = {
    [XSTAT_STEP_NUMBER] = "step_num",
    [XSTAT_STEP_NAME] = "step_name",
    [XSTAT_GROUP] = "group_id",
    [XSTAT_ELEMENT_SIZE] = "element_size",
    [XSTAT_CORRELATION] = "correlation_id",
    [XSTAT_KERNEL_DETAILS] = "kernel_details",
    [XSTAT_COPY_DETAILS] = "memcpy_details",
    [XSTAT_MEMSET_DETAILS] = "memset_details",
    [XSTAT_GRAPH] = "cuda_graph_id",
    [XSTAT_TF_OP] = "tf_op",
    [XSTAT_HLO_OP] = "hlo_op",
    [XSTAT_ALLOCATOR] = "allocator_name",
    [XSTAT_BYTES_ALLOCATED] = "bytes_allocated",
    [XSTAT_BYTES_RESERVED] = "bytes_reserved",
    [XSTAT_BYTES_AVAILABLE] = "bytes_available",
    [XSTAT_START_TIME] = "profile_start_time",
    [XSTAT_PROCESS] = "process_id",
    [XSTAT_JAX_VERSION] = "jax_version",
    [XSTAT_DEVICE_NAME] = "gpu_device_name",
    [XSTAT_COMPUTE_MAJOR] = "compute_cap_major",
    [XSTAT_COMPUTE_MINOR] = "compute_cap_minor",
    [XSTAT_CORE_COUNT] = "core_count",
    [XSTAT_CLOCK_RATE] = "clock_rate",
    [XSTAT_MEMORY_SIZE] = "memory_size",
    [XSTAT_MEMORY_BANDWIDTH] = "memory_bandwidth",
};

struct xstats {
    uint32_t present; /* a bit for each enum xstat */
    uint64_t numbers[XSTATS];
    uint32_t texts[XSTATS]; /* ids in the store's names */
};
_Static_assert(XSTATS <= 32, "`present` needs a bit for each stat");

static inline bool has_xstat(const struct xstats *stats, enum xstat stat)
{
    return stats->present >> stat & 1;
}

struct xline {
    int64_t id;
    const char *name;
    int64_t timestamp_ns;
};

struct xevent {
    const struct xline *line;
    uint32_t name;
    uint32_t label; /* the display name, if `name` is only a generic one; else 0 */
    int64_t start_ns;
    int64_t duration_ns;
    struct xstats stats;
};

/*
 * Returns item `index` of the list that follows `key` in details such as "regs:64 grid:128,1,1".
 * Returns 0 if there is no such item.
 */
static uint64_t detail_number(const char *details, const char *key, int index)
{
    const char *at = strstr(details, key);
    char *end;

    if (!at)
        return 0;
    uint64_t number = strtoull(at + strlen(key), &end, 10);
    for (; index; index--)
        number = *end == ',' ? strtoull(end + 1, &end, 10) : 0;
    return number;
}

static uint8_t detail_memory_kind(const char *details, const char *key)
{
    const char *at = strstr(details, key);

    return at ? memory_kind(at + strlen(key)) : MEMORY_UNKNOWN;
}

static const char *stat_text(const struct profile *profile, const struct xevent *raw,
                             enum xstat stat)
{
    return profile_text(profile, raw->stats.texts[stat]) ?: "";
}

static void add_gpu_event(struct profile *profile, uint32_t device, const struct xevent *raw)
{
    const struct xstats *stats = &raw->stats;
    const char *name = profile_text(profile, raw->name) ?: "";
    struct event event = {
        .kind = EVENT_GPU_OP,
        .correlation = (uint32_t)stats->numbers[XSTAT_CORRELATION],
        .gpu = {.device = device,
                .stream = (uint32_t)raw->line->id,
                .graph = (uint32_t)stats->numbers[XSTAT_GRAPH]},
    };

    /* Skip the lines that only summarise the streams: steps, modules and name scopes. */
    if (!starts_with(raw->line->name, "Stream") && !has_xstat(stats, XSTAT_KERNEL_DETAILS) &&
        !has_xstat(stats, XSTAT_COPY_DETAILS) && !has_xstat(stats, XSTAT_MEMSET_DETAILS))
        return;
    if (has_xstat(stats, XSTAT_MEMSET_DETAILS) || starts_with(name, "Memset")) {
        event.gpu.kind = GPU_MEMSET;
        event.gpu.bytes =
            detail_number(stat_text(profile, raw, XSTAT_MEMSET_DETAILS), "num_bytes:", 0);
    } else if (has_xstat(stats, XSTAT_COPY_DETAILS) || starts_with(name, "Memcpy")) {
        const char *details = stat_text(profile, raw, XSTAT_COPY_DETAILS);

        event.gpu.kind = copy_kind(name);
        event.gpu.bytes =
            detail_number(details, "size:", 0) ?: detail_number(details, "num_bytes:", 0);
        event.gpu.from_memory = detail_memory_kind(details, "kind_src:");
        event.gpu.to_memory = detail_memory_kind(details, "kind_dst:");
    } else if (has_xstat(stats, XSTAT_KERNEL_DETAILS) || !starts_with(name, "Memory")) {
        const char *details = stat_text(profile, raw, XSTAT_KERNEL_DETAILS);

        event.name = raw->name;
        event.gpu.registers = (uint32_t)detail_number(details, "regs:", 0);
        event.gpu.static_shared_bytes = (uint32_t)detail_number(details, "static_shared:", 0);
        event.gpu.dynamic_shared_bytes = (uint32_t)detail_number(details, "dynamic_shared:", 0);
        for (int i = 0; i < 3; i++) {
            event.gpu.grid[i] = (uint32_t)detail_number(details, "grid:", i);
            event.gpu.block[i] = (uint32_t)detail_number(details, "block:", i);
        }
    } else {
        return; /* MemoryAlloc and the like are not GPU work */
    }
    /* A "kernel" with no details and no launch, such as CUPTI's overhead, is not the job's. */
    if (event.gpu.kind != GPU_KERNEL || has_xstat(stats, XSTAT_KERNEL_DETAILS) || event.correlation)
        profile_add(profile, &event, raw->start_ns, raw->duration_ns);
    else
        profile->losses[LOSS_UNKNOWN_KIND]++;
}

static void add_memory(struct profile *profile, const struct xevent *raw)
{
    const char *allocator = stat_text(profile, raw, XSTAT_ALLOCATOR);
    const uint64_t *numbers = raw->stats.numbers;
    struct event event = {.kind = EVENT_GPU_MEMORY};

    if (!starts_with(allocator, GPU_ALLOCATOR))
        return;
    event.memory.device = (uint32_t)detail_number(allocator, GPU_ALLOCATOR, 0);
    event.memory.used_bytes = numbers[XSTAT_BYTES_ALLOCATED] + numbers[XSTAT_BYTES_RESERVED];
    event.memory.held_bytes = event.memory.used_bytes + numbers[XSTAT_BYTES_AVAILABLE];
    profile_add(profile, &event, raw->start_ns, 0);
}

/* True for "dense/MatMul:MatMul". False for "Iterator::Map" and "EagerLocalExecute: MatMul". */
static bool is_tf_op(const char *name)
{
    const char *colon = strchr(name, ':');

    return colon && colon != name && colon[1] && !strpbrk(colon + 1, ": ");
}

static bool is_fetch(const char *name)
{
    return starts_with(is_tf_op(name) ? strchr(name, ':') + 1 : name, "IteratorGetNext");
}

static enum event_kind classify_host_event(const struct xevent *raw, const char *name)
{
    if (*name == '$') /* from the Python tracer */
        return EVENT_FRAME;
    if (raw->stats.numbers[XSTAT_CORRELATION]) {
        enum event_kind kind = cuda_call_kind(name);
        bool is_function_name = starts_with(name, "cu") && !strpbrk(name, "_:< ");

        /* A launch is named after its kernel. Any other call is named after the CUDA function. */
        return is_function_name ? kind : EVENT_LAUNCH;
    }
    /* tf.data's threads work ahead of the steps, so their operators belong to no step. */
    if (starts_with(raw->line->name, "tf_data") || is_fetch(name))
        return EVENT_ANNOTATION;
    if (is_tf_op(name) || has_xstat(&raw->stats, XSTAT_HLO_OP) || starts_with(name, JITTED_CALL))
        return EVENT_OPERATOR;
    return EVENT_ANNOTATION;
}

static void classify_role(struct event *event, const struct xstats *stats, const char *name)
{
    if (has_xstat(stats, XSTAT_STEP_NUMBER)) {
        event->role = ROLE_STEP;
        event->host.step = (int64_t)stats->numbers[XSTAT_STEP_NUMBER];
    } else if (has_xstat(stats, XSTAT_STEP_NAME) && has_xstat(stats, XSTAT_GROUP)) {
        event->role = ROLE_INFERRED_STEP;
        event->host.step = (int64_t)stats->numbers[XSTAT_GROUP];
    } else if (is_fetch(name)) {
        bool has_no_element =
            ends_with(name, "::DoCompute") && !has_xstat(stats, XSTAT_ELEMENT_SIZE);

        event->role = has_no_element ? ROLE_EMPTY_FETCH : ROLE_FETCH;
    }
    if (event->role)
        event->kind = EVENT_ANNOTATION;
    else if (event->kind == EVENT_OPERATOR && strstr(name, "gradient_tape/"))
        event->role = ROLE_BACKWARD;
}

static void add_host_event(struct profile *profile, const struct xevent *raw)
{
    const struct xstats *stats = &raw->stats;
    const char *name = profile_text(profile, raw->name) ?: "";
    struct event event = {
        .kind = classify_host_event(raw, profile_text(profile, raw->label) ?: name),
        .name = raw->label ?: raw->name,
        .correlation = (uint32_t)stats->numbers[XSTAT_CORRELATION],
        .host.operator_name = stats->texts[XSTAT_HLO_OP] ?: stats->texts[XSTAT_TF_OP],
    };

    profile->reports_empty_fetches |= has_xstat(stats, XSTAT_ELEMENT_SIZE);
    if (has_xstat(stats, XSTAT_ALLOCATOR)) {
        add_memory(profile, raw);
        return;
    }
    /* These events exist only so that XProf can draw arrows between threads. */
    if (starts_with(name, "ThreadpoolListener::"))
        return;
    classify_role(&event, stats, name);
    profile_add_on_host(profile, &event, profile_track(profile, 0, raw->line->id), raw->start_ns,
                        raw->duration_ns);
}

/* A type of event or of stat: an XEventMetadata or an XStatMetadata. */
struct type {
    uint64_t key;
    uint32_t name;
    uint32_t label;
    enum xstat stat;
    UT_hash_handle hh;
};

struct reader {
    struct profile *profile;
    struct protobuf_reader protobuf;
    bool is_from_stallplane;
    bool is_from_jax;
    bool has_start_time;

    /* The state of the current plane. */
    struct type *event_types;
    struct type *stat_types;
    bool is_host;
    bool is_gpu;
    uint32_t device;
};

bool xplane_detect(const struct input_file *input)
{
    unsigned tag = (unsigned char)*input->at, field_number = tag >> 3;
    bool is_length_prefixed = (tag & 7) == 2;

    return is_length_prefixed && field_number >= SPACE_PLANE && field_number <= SPACE_HOST;
}

static uint32_t read_name(struct reader *reader, struct message body)
{
    return event_store_intern(reader->profile->store, protobuf_string(&reader->protobuf, body));
}

/* Returns the body of the last field that has this number, or an empty one. */
static struct message find_body(struct protobuf_reader *protobuf, struct message message,
                                uint32_t number)
{
    struct message body = {0};

    for (struct protobuf_field field; protobuf_next_field(protobuf, &message, &field);)
        if (field.number == number)
            body = field.body;
    return body;
}

static void read_type(struct reader *reader, struct type **types, struct message entry)
{
    struct protobuf_reader *protobuf = &reader->protobuf;
    struct message value = find_body(protobuf, entry, ENTRY_VALUE);
    uint64_t key = 0;

    for (struct protobuf_field field; protobuf_next_field(protobuf, &entry, &field);)
        if (field.number == ENTRY_KEY)
            key = field.value;
    if (HASH_COUNT(*types) == MAX_TYPES)
        return;
    struct type *type = hash_ensure(*types, key);

    type->name = read_name(reader, find_body(protobuf, value, TYPE_NAME));
    for (enum xstat stat = XSTAT_OTHER + 1; types == &reader->stat_types && stat < XSTATS; stat++)
        if (strcmp(protobuf->text, xstat_names[stat]) == 0)
            type->stat = stat;
    /* Older JAX writes no version, so recognise it by the names of its calls. */
    reader->is_from_jax |= starts_with(protobuf->text, JITTED_CALL);
    reader->is_from_stallplane |= starts_with(protobuf->text, STALLPLANE_MARKER);
    /*
     * In an XSpace that stallplane wrote, these names are generic, and the label has the real name.
     */
    if (is_listed(" range operator cause CUDA call ", protobuf->text))
        type->label = read_name(reader, find_body(protobuf, value, TYPE_LABEL));
}

static void read_stat(struct reader *reader, struct message message, struct xstats *stats)
{
    struct protobuf_field field, value = {0};
    const struct type *type = NULL;

    while (protobuf_next_field(&reader->protobuf, &message, &field)) {
        if (field.number == STAT_TYPE)
            type = hash_find(reader->stat_types, field.value);
        else
            value = field;
    }
    if (!type || !type->stat)
        return;
    const struct type *referenced =
        value.number == STAT_REFERENCE ? hash_find(reader->stat_types, value.value) : NULL;

    stats->present |= 1U << type->stat;
    stats->numbers[type->stat] = referenced ? 0 : value.value;
    if (referenced)
        stats->texts[type->stat] = referenced->name;
    else
        stats->texts[type->stat] = value.has_body ? read_name(reader, value.body) : 0;
}

static void read_event(struct reader *reader, const struct xline *line, struct message message)
{
    struct xevent event = {.line = line};
    int64_t offset_ps = 0, duration_ps = 0, end_ps;
    uint64_t type_id = 0;
    bool is_aggregate = false;

    for (struct protobuf_field field; protobuf_next_field(&reader->protobuf, &message, &field);) {
        if (field.number == EVENT_TYPE)
            type_id = field.value;
        else if (field.number == EVENT_OFFSET)
            offset_ps = (int64_t)field.value;
        else if (field.number == EVENT_DURATION)
            duration_ps = (int64_t)field.value;
        else if (field.number == EVENT_STAT)
            read_stat(reader, field.body, &event.stats);
        is_aggregate |= field.number == EVENT_OCCURRENCES;
    }
    const struct type *type = hash_find(reader->event_types, type_id);
    if (!type || is_aggregate || duration_ps < 0 ||
        __builtin_add_overflow(offset_ps, duration_ps, &end_ps) ||
        __builtin_add_overflow(line->timestamp_ns, offset_ps / 1000, &event.start_ns)) {
        reader->profile->losses[LOSS_UNUSABLE]++;
        return;
    }
    event.name = type->name;
    event.label = type->label;
    /* Round the start and the end, and not the duration, so that nested events stay nested. */
    event.duration_ns = end_ps / 1000 - offset_ps / 1000;
    if (reader->is_host)
        add_host_event(reader->profile, &event);
    else if (reader->is_gpu)
        add_gpu_event(reader->profile, reader->device, &event);
    else
        reader->profile->losses[LOSS_UNKNOWN_KIND]++;
}

/* A thread that the framework started is named "pool/id". */
static void set_track_name(struct profile *profile, const struct xline *line)
{
    struct track *track = profile_track(profile, 0, line->id);
    AUTO_FREE char *name = format_string("%.*s", (int)strcspn(line->name, "/"), line->name);

    if (track && !track->name) {
        track->name = profile_intern(profile, name);
        track->is_pool_thread = strchr(line->name, '/') != NULL;
    }
}

static void read_line(struct reader *reader, struct message message)
{
    struct xline line = {.name = ""};
    struct message rest = message;
    struct protobuf_field field;

    while (protobuf_next_field(&reader->protobuf, &rest, &field)) {
        if (field.number == LINE_ID)
            line.id = (int64_t)field.value;
        else if (field.number == LINE_NAME)
            line.name = profile_text(reader->profile, read_name(reader, field.body)) ?: "";
        else if (field.number == LINE_TIMESTAMP)
            line.timestamp_ns = (int64_t)field.value;
    }
    if (reader->is_host)
        set_track_name(reader->profile, &line);
    while (protobuf_next_field(&reader->protobuf, &message, &field))
        if (field.number == LINE_EVENT)
            read_event(reader, &line, field.body);
}

static void apply_plane_stats(struct reader *reader, const struct xstats *stats)
{
    struct profile *profile = reader->profile;
    const uint64_t *numbers = stats->numbers;

    reader->is_from_jax |= has_xstat(stats, XSTAT_JAX_VERSION);
    reader->has_start_time |= has_xstat(stats, XSTAT_START_TIME);
    if (!profile->base_ns)
        profile->base_ns = numbers[XSTAT_START_TIME];
    if (!profile->pid && numbers[XSTAT_PROCESS] <= MAX_KERNEL_TID)
        profile->pid = (uint32_t)numbers[XSTAT_PROCESS];
    if (reader->is_gpu)
        profile_add_device(profile,
                           (struct gpu_device_record){
                               .device = reader->device,
                               .name = profile_text(profile, stats->texts[XSTAT_DEVICE_NAME]),
                               .compute_major = (uint32_t)numbers[XSTAT_COMPUTE_MAJOR],
                               .compute_minor = (uint32_t)numbers[XSTAT_COMPUTE_MINOR],
                               .multiprocessors = (uint32_t)numbers[XSTAT_CORE_COUNT],
                               .clock_khz = (uint32_t)numbers[XSTAT_CLOCK_RATE],
                               .memory_bytes = numbers[XSTAT_MEMORY_SIZE],
                               .bandwidth_bytes_per_s = numbers[XSTAT_MEMORY_BANDWIDTH],
                           });
}

static void read_plane(struct reader *reader, struct message plane)
{
    struct protobuf_reader *protobuf = &reader->protobuf;
    const char *name = protobuf_string(protobuf, find_body(protobuf, plane, PLANE_NAME));
    struct xstats stats = {0};
    struct protobuf_field field;
    uint64_t device = 0;

    reader->is_host = starts_with(name, "/host:");
    reader->is_gpu =
        starts_with(name, GPU_PLANE) && parse_unsigned(name + strlen(GPU_PLANE), &device);
    reader->device = (uint32_t)min_u64(device, UINT32_MAX);
    if (starts_with(name, "/device:TPU:"))
        profile_notice(reader->profile, "TPU events were left out: only GPU events are imported.");
    if (starts_with(name, "/device:CUSTOM:") || strcmp(name, "Scope Range Id Tree") == 0)
        return; /* these planes repeat events of the others */

    for (struct message rest = plane; protobuf_next_field(protobuf, &rest, &field);) {
        if (field.number == PLANE_EVENT_TYPE)
            read_type(reader, &reader->event_types, field.body);
        else if (field.number == PLANE_STAT_TYPE)
            read_type(reader, &reader->stat_types, field.body);
    }
    while (protobuf_next_field(protobuf, &plane, &field)) {
        if (field.number == PLANE_STAT)
            read_stat(reader, field.body, &stats);
        else if (field.number == PLANE_LINE)
            read_line(reader, field.body);
    }
    apply_plane_stats(reader, &stats);
    hash_destroy(reader->event_types, free);
    hash_destroy(reader->stat_types, free);
}

static void read_space(struct reader *reader)
{
    struct message space = {.at = 0, .end = reader->protobuf.size_bytes};
    struct profile *profile = reader->profile;

    for (struct protobuf_field field; protobuf_next_field(&reader->protobuf, &space, &field);) {
        if (field.number == SPACE_PLANE) {
            read_plane(reader, field.body);
        } else if (field.number == SPACE_HOST) {
            profile->host = profile_text(profile, read_name(reader, field.body));
        } else if (field.number == SPACE_ERROR || field.number == SPACE_WARNING) {
            AUTO_FREE char *notice =
                format_string("The file says: %s", protobuf_string(&reader->protobuf, field.body));

            profile_notice(profile, notice);
        }
    }
}

static void identify_profiler(const struct reader *reader)
{
    struct profile *profile = reader->profile;
    bool is_from_jax = reader->is_from_jax;

    profile->framework = is_from_jax ? "JAX" : "TensorFlow";
    profile->profiler = is_from_jax ? "JAX's profiler" : "TensorFlow's profiler";
    if (!reader->is_from_stallplane)
        return;
    profile->profiler = "an XSpace of stallplane's";
    /* The file's warnings are our own findings, about data that an XSpace does not hold. */
    string_pool_deinit(&profile->notices);
    profile_notice(
        profile, "stallplane exported this XSpace. To see the causes too, give `stallplane report` "
                 "the .stallplane file that was beside it.");
}

struct error *xplane_trace_read(struct profile *profile, struct input_file *input)
{
    AUTO_FREE struct reader *reader = allocate(1, sizeof(*reader));
    AUTO_CLOSE int fd = -1;
    struct error *error = input_file_open_seekable(input, &fd, &reader->protobuf.size_bytes);

    if (error)
        return error;
    reader->profile = profile;
    reader->protobuf.input = input;
    reader->protobuf.fd = fd;
    read_space(reader);
    identify_profiler(reader);
    profile->steps_await_other_threads = true;

    /*
     * A file that is truncated between two planes still parses. But the profilers that write a pid
     * end the file with the start time and the host, so those must be present.
     */
    if (profile->pid && (!reader->has_start_time || !profile->host))
        input_file_fail_truncated(input, reader->protobuf.size_bytes);
    if (!profile->events)
        input_file_fail(input, reader->protobuf.size_bytes,
                        "the file ends with no event of a host or a GPU (profile while the job is "
                        "working, with host_tracer_level above 0)");
    if (profile->period.start_ns >= profile->base_ns / 2) /* older files have absolute times */
        profile->base_ns = 0;
    return take(input->error);
}
