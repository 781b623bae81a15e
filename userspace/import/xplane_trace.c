// SPDX-License-Identifier: BSD-2-Clause
/* A plane names its events and stats after it has listed them, so each is walked three times. */
#include "import/xplane_trace.h"

#include "base/hash.h"
#include "base/text.h"
#include "base/units.h"
#include "import/input/wire.h"
#include "import/xplane_event.h"

#define MAX_TYPES (1 << 20) /* of events, or of stats, in one plane */
#define GPU_PLANE "/device:GPU:"
#define OWN_MODULE "stallplane_marker("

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

/* Of an event or of a stat. */
struct type {
    uint64_t key;
    uint32_t name;
    uint32_t label;
    enum xstat stat;
    UT_hash_handle hh;
};

struct reader {
    struct profile *profile;
    struct wire wire;
    bool is_ours;
    bool is_from_jax;
    bool has_start_time;

    /* Of the plane that is being read. */
    struct type *event_types;
    struct type *stat_types;
    bool is_host;
    bool is_gpu;
    uint32_t device;
};

bool xplane_detect(const struct source *source)
{
    unsigned tag = (unsigned char)*source->at;

    return (tag & 7) == 2 && tag >> 3 >= SPACE_PLANE && tag >> 3 <= SPACE_HOST;
}

static uint32_t read_name(struct reader *reader, struct message body)
{
    return event_store_name(reader->profile->store, wire_text(&reader->wire, body));
}

/* The body of the last field that has this number. */
static struct message find_body(struct wire *wire, struct message message, uint32_t number)
{
    struct message body = {0, 0};

    for (struct wire_field field; wire_next(wire, &message, &field);)
        if (field.number == number)
            body = field.body;
    return body;
}

static void read_type(struct reader *reader, struct type **types, struct message entry)
{
    struct wire *wire = &reader->wire;
    struct message value = find_body(wire, entry, ENTRY_VALUE);
    uint64_t key = 0;

    for (struct wire_field field; wire_next(wire, &entry, &field);)
        if (field.number == ENTRY_KEY)
            key = field.value;
    if (HASH_COUNT(*types) == MAX_TYPES)
        return;
    struct type *type = hash_ensure(*types, key);

    type->name = read_name(reader, find_body(wire, value, TYPE_NAME));
    for (enum xstat stat = XSTAT_OTHER + 1; types == &reader->stat_types && stat < XSTATS; stat++)
        if (strcmp(wire->text, xstat_names[stat]) == 0)
            type->stat = stat;
    reader->is_from_jax |= starts_with(wire->text, JITTED_CALL); /* older ones give no version */
    reader->is_ours |= starts_with(wire->text, OWN_MODULE);
    /* In an XSpace that we wrote, these stand for any text. */
    if (is_listed(" range operator cause CUDA call ", wire->text))
        type->label = read_name(reader, find_body(wire, value, TYPE_LABEL));
}

static void read_stat(struct reader *reader, struct message message, struct xstats *stats)
{
    struct wire_field field, value = {0};
    const struct type *type = NULL;

    while (wire_next(&reader->wire, &message, &field)) {
        if (field.number == STAT_TYPE)
            type = hash_find(reader->stat_types, field.value);
        else
            value = field;
    }
    if (!type || !type->stat)
        return;
    const struct type *referred =
        value.number == STAT_REFERENCE ? hash_find(reader->stat_types, value.value) : NULL;

    stats->present |= 1U << type->stat;
    stats->numbers[type->stat] = referred ? 0 : value.value;
    stats->texts[type->stat] = referred         ? referred->name
                               : value.has_body ? read_name(reader, value.body)
                                                : 0;
}

static void read_event(struct reader *reader, const struct xline *line, struct message message)
{
    struct xevent event = {.line = line};
    int64_t offset_ps = 0, duration_ps = 0, end_ps;
    uint64_t type_id = 0;
    bool is_total = false;

    for (struct wire_field field; wire_next(&reader->wire, &message, &field);) {
        if (field.number == EVENT_TYPE)
            type_id = field.value;
        else if (field.number == EVENT_OFFSET)
            offset_ps = (int64_t)field.value;
        else if (field.number == EVENT_DURATION)
            duration_ps = (int64_t)field.value;
        else if (field.number == EVENT_STAT)
            read_stat(reader, field.body, &event.stats);
        is_total |= field.number == EVENT_OCCURRENCES;
    }
    const struct type *type = hash_find(reader->event_types, type_id);
    if (!type || is_total || duration_ps < 0 ||
        __builtin_add_overflow(offset_ps, duration_ps, &end_ps) ||
        __builtin_add_overflow(line->timestamp_ns, offset_ps / 1000, &event.start_ns)) {
        reader->profile->losses[LOSS_UNUSABLE]++;
        return;
    }
    event.name = type->name;
    event.label = type->label;
    event.duration_ns = end_ps / 1000 - offset_ps / 1000; /* so that what nested still does */
    if (reader->is_host)
        xplane_add_host_event(reader->profile, &event);
    else if (reader->is_gpu)
        xplane_add_gpu_event(reader->profile, reader->device, &event);
    else
        reader->profile->losses[LOSS_UNKNOWN]++;
}

/* A thread that the framework started is named "pool/id". */
static void name_track(struct profile *profile, const struct xline *line)
{
    struct track *track = profile_track(profile, 0, line->id);
    AUTO_FREE char *name = format_string("%.*s", (int)strcspn(line->name, "/"), line->name);

    if (track && !track->name) {
        track->name = profile_keep(profile, name);
        track->is_of_pool = strchr(line->name, '/');
    }
}

static void read_line(struct reader *reader, struct message message)
{
    struct xline line = {.name = ""};
    struct message rest = message;
    struct wire_field field;

    while (wire_next(&reader->wire, &rest, &field)) {
        if (field.number == LINE_ID)
            line.id = (int64_t)field.value;
        else if (field.number == LINE_NAME)
            line.name = profile_text(reader->profile, read_name(reader, field.body)) ?: "";
        else if (field.number == LINE_TIMESTAMP)
            line.timestamp_ns = (int64_t)field.value;
    }
    if (reader->is_host)
        name_track(reader->profile, &line);
    while (wire_next(&reader->wire, &message, &field))
        if (field.number == LINE_EVENT)
            read_event(reader, &line, field.body);
}

static void use_plane_stats(struct reader *reader, const struct xstats *stats)
{
    struct profile *profile = reader->profile;
    const uint64_t *numbers = stats->numbers;

    reader->is_from_jax |= has_xstat(stats, XSTAT_JAX_VERSION);
    reader->has_start_time |= has_xstat(stats, XSTAT_START_TIME);
    profile->base_ns = profile->base_ns ?: numbers[XSTAT_START_TIME];
    if (numbers[XSTAT_PROCESS] <= LARGEST_KERNEL_ID)
        profile->pid = profile->pid ?: (uint32_t)numbers[XSTAT_PROCESS];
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
    struct wire *wire = &reader->wire;
    const char *name = wire_text(wire, find_body(wire, plane, PLANE_NAME));
    struct xstats stats = {0};
    struct wire_field field;
    uint64_t device = 0;

    reader->is_host = starts_with(name, "/host:");
    reader->is_gpu =
        starts_with(name, GPU_PLANE) && parse_unsigned(name + strlen(GPU_PLANE), &device);
    reader->device = (uint32_t)min_u64(device, UINT32_MAX);
    if (starts_with(name, "/device:TPU:"))
        profile_notice(reader->profile, "The TPUs' events were left out: only GPUs' are read.");
    if (starts_with(name, "/device:CUSTOM:") || strcmp(name, "Scope Range Id Tree") == 0)
        return; /* other views of the same time */

    for (struct message rest = plane; wire_next(wire, &rest, &field);) {
        if (field.number == PLANE_EVENT_TYPE)
            read_type(reader, &reader->event_types, field.body);
        else if (field.number == PLANE_STAT_TYPE)
            read_type(reader, &reader->stat_types, field.body);
    }
    while (wire_next(wire, &plane, &field)) {
        if (field.number == PLANE_STAT)
            read_stat(reader, field.body, &stats);
        else if (field.number == PLANE_LINE)
            read_line(reader, field.body);
    }
    use_plane_stats(reader, &stats);
    hash_destroy(reader->event_types, free);
    hash_destroy(reader->stat_types, free);
}

static void read_space(struct reader *reader)
{
    struct message space = {0, reader->wire.size_bytes};
    struct profile *profile = reader->profile;

    for (struct wire_field field; wire_next(&reader->wire, &space, &field);) {
        if (field.number == SPACE_PLANE) {
            read_plane(reader, field.body);
        } else if (field.number == SPACE_HOST) {
            profile->host = profile_text(profile, read_name(reader, field.body));
        } else if (field.number == SPACE_ERROR || field.number == SPACE_WARNING) {
            AUTO_FREE char *notice =
                format_string("The file says: %s", wire_text(&reader->wire, field.body));

            profile_notice(profile, notice);
        }
    }
}

static void name_profiler(const struct reader *reader)
{
    struct profile *profile = reader->profile;
    bool is_from_jax = reader->is_from_jax;

    profile->framework = is_from_jax ? "JAX" : "TensorFlow";
    profile->profiler = reader->is_ours ? "an XSpace of stallplane's"
                        : is_from_jax   ? "JAX's profiler"
                                        : "TensorFlow's profiler";
    if (!reader->is_ours)
        return;
    string_pool_deinit(&profile->notices); /* they are our verdicts on what is not imported */
    profile_notice(profile,
                   "This XSpace is an export of stallplane's. Give `stallplane report` the "
                   ".stallplane file that was beside it, which also has the causes.");
}

struct error *xplane_trace_read(struct profile *profile, struct source *source)
{
    AUTO_FREE struct reader *reader = allocate(1, sizeof(*reader));
    AUTO_CLOSE int fd = -1;
    struct error *error = source_spool(source, &fd, &reader->wire.size_bytes);

    if (error)
        return error;
    reader->profile = profile;
    reader->wire.source = source;
    reader->wire.fd = fd;
    read_space(reader);
    name_profiler(reader);
    profile->fetches_off_thread = true;

    /* A cut between two planes leaves a valid file. Whoever writes a pid ends with these two. */
    if (profile->pid && (!reader->has_start_time || !profile->host))
        source_fail_as_cut(source, reader->wire.size_bytes);
    if (!profile->events)
        source_fail(source, reader->wire.size_bytes,
                    "the file ends with no event of a host or a GPU (profile while the job is "
                    "working, with host_tracer_level above 0)");
    if (profile->period.start_ns >= profile->base_ns / 2) /* older files have whole times */
        profile->base_ns = 0;
    return take(source->error);
}
