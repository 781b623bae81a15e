// SPDX-License-Identifier: BSD-2-Clause
/* Encodes planes, rows and events as the protobuf messages of xplane.proto. */
#include "export/xspace/plane_writer.h"

#include "base/cursor.h"
#include "base/text.h"
#include "xplane.pb-c.h"

#define MAX_EVENT_STATS 8
#define LANE_ID_SHIFT 48 /* a lane's number goes in the high bits of its row's id */
#define MAX_OFFSET_NS                                                                              \
    ((uint64_t)INT64_MAX / 2000) /* half the range of int64 picoseconds: 53 days */

/*
 * A stat's value is a protobuf oneof. XProf reads one particular member, and sees 0 if another is
 * set. So the signedness must match what XProf expects.
 */
static const struct {
    const char *name;
    bool is_unsigned;
} stat_keys[STAT_KEYS] = {
    [STAT_GROUP] = {"group_id"},
    [STAT_STEP_NAME] = {"step_name"},
    [STAT_FLOW] = {"flow", .is_unsigned = true},
    [STAT_CORRELATION] = {"correlation_id"},
    [STAT_KERNEL_DETAILS] = {"kernel_details"},
    [STAT_COPY_DETAILS] = {"memcpy_details"},
    [STAT_LAUNCHED_BY] = {"launched_by"},
    [STAT_OP] = {"tf_op"},
    [STAT_CPU] = {"cpu"},
    [STAT_RESOURCE] = {"resource"},
    [STAT_KERNEL_STACK] = {"kernel_stack"},
    [STAT_PYTHON_STACK] = {"python_stack"},
    [STAT_NATIVE_STACK] = {"native_stack"},
    [STAT_THREAD] = {"thread"},
    [STAT_HOLDER] = {"held_by"},
    [STAT_WOKEN_BY] = {"woken_by"},
    [STAT_RESULT] = {"result"},
    [STAT_NOTE] = {"note"},
    [STAT_START_TIME] = {"profile_start_time", .is_unsigned = true},
    [STAT_STOP_TIME] = {"profile_stop_time", .is_unsigned = true},
    [STAT_VENDOR] = {"device_vendor"},
    [STAT_DEVICE_NAME] = {"gpu_device_name"},
    [STAT_COMPUTE_MAJOR] = {"compute_cap_major"},
    [STAT_COMPUTE_MINOR] = {"compute_cap_minor"},
    [STAT_CLOCK_RATE] = {"clock_rate"},
    [STAT_CORE_COUNT] = {"core_count"},
    [STAT_MEMORY_SIZE] = {"memory_size", .is_unsigned = true},
    [STAT_MEMORY_BANDWIDTH] = {"memory_bandwidth", .is_unsigned = true},
    [STAT_ALLOCATOR] = {"allocator_name"},
    [STAT_BYTES_ALLOCATED] = {"bytes_allocated"},
    [STAT_BYTES_AVAILABLE] = {"bytes_available"},
    [STAT_PEAK_BYTES] = {"peak_bytes_in_use"},
    [STAT_REQUESTED_BYTES] = {"requested_bytes"},
    [STAT_ALLOCATION_BYTES] = {"allocation_bytes"},
    [STAT_REGION] = {"region_type"},
    [STAT_HLO] = {"Hlo Proto"},
};

const char *stat_name(enum stat_key key)
{
    return stat_keys[key].name;
}

/*
 * The value of a text stat is a reference. Each text is stored once, as the name of an extra stat
 * type, and those types' ids come after STAT_KEYS.
 */
static uint64_t stat_value(const struct event_stat *stat)
{
    return stat->text_id ? STAT_KEYS + stat->text_id : stat->number;
}

static Xplane__Stat__ValueCase stat_field(const struct event_stat *stat)
{
    if (stat->text_id)
        return XPLANE__STAT__VALUE_REF_VALUE;
    if (stat_keys[stat->key].is_unsigned)
        return XPLANE__STAT__VALUE_UINT64_VALUE;
    return XPLANE__STAT__VALUE_INT64_VALUE;
}

static Xplane__Stat convert_stat(const struct event_stat *stat)
{
    Xplane__Stat out = XPLANE__STAT__INIT;

    out.type_id = stat->key;
    out.value_case = stat_field(stat);
    out.uint64_value = stat_value(stat);
    return out;
}

static void put_stat_type(struct proto_stream *stream, int64_t id, const char *name)
{
    AUTO_FREE char *valid_name = text_as_utf8(name); /* XProf rejects a file with invalid UTF-8 */
    Xplane__StatType type = XPLANE__STAT_TYPE__INIT;
    Xplane__StatTypeEntry entry = XPLANE__STAT_TYPE_ENTRY__INIT;
    Xplane__Plane fragment = XPLANE__PLANE__INIT;

    entry.key = type.id = id;
    type.name = valid_name;
    entry.value = &type;
    fragment.n_stat_types = 1;
    fragment.stat_types = (Xplane__StatTypeEntry *[]){&entry};
    proto_put(stream, &fragment.base);
}

static void put_event_type_entry(struct proto_stream *stream, Xplane__EventType *type)
{
    Xplane__EventTypeEntry entry = XPLANE__EVENT_TYPE_ENTRY__INIT;
    Xplane__Plane fragment = XPLANE__PLANE__INIT;

    entry.key = type->id;
    entry.value = type;
    fragment.n_event_types = 1;
    fragment.event_types = (Xplane__EventTypeEntry *[]){&entry};
    proto_put(stream, &fragment.base);
}

static void put_event_type(void *stream, uint32_t id, const char *name, const char *label)
{
    AUTO_FREE char *valid_name = text_as_utf8(name), *valid_label = text_as_utf8(label ?: "");
    Xplane__EventType type = XPLANE__EVENT_TYPE__INIT;

    type.id = id;
    type.name = valid_name;
    type.display_name = valid_label;
    put_event_type_entry(stream, &type);
}

static uint8_t *put_number(uint8_t *out, unsigned field, uint64_t number)
{
    *out++ = (uint8_t)(field << 3 | PROTOBUF_C_WIRE_TYPE_VARINT);
    return put_varint(out, number);
}

static uint8_t *put_length(uint8_t *out, unsigned field, size_t length)
{
    *out++ = (uint8_t)(field << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
    return put_varint(out, length);
}

/*
 * Encodes an event by hand. Events make up nearly all of a file, and protobuf-c is several times
 * slower.
 */
static void put_event(void *context, const struct row *row, const struct row_event *event)
{
    struct proto_stream *stream = context;
    enum {
        LINE_EVENTS = 4,
        TYPE = 1,
        OFFSET = 2,
        DURATION = 3,
        STATS = 4
    }; /* field numbers from xplane.proto */
    uint8_t header[1 + VARINT_MAX_BYTES], body[(3 + 3 * MAX_EVENT_STATS) * sizeof(header)];
    const struct event_stat *stats = &row->stats.items[event->first_stat];
    uint64_t origin_ns = row->plane->plane_set->origin_ns;
    uint64_t start_ns = min_u64(sub_sat(event->period.start_ns, origin_ns), MAX_OFFSET_NS);
    uint64_t end_ns = min_u64(sub_sat(event->period.end_ns, origin_ns), MAX_OFFSET_NS);
    uint8_t *out = put_number(put_number(body, TYPE, event->type_id), OFFSET, start_ns * 1000);

    uint64_t duration_ps = sub_sat(end_ns, start_ns) * 1000;

    if (!duration_ps && !row->has_instants)
        duration_ps = 1; /* XProf skips events of zero length */
    out = put_number(out, DURATION, duration_ps);
    for (size_t i = 0; i < MAX_EVENT_STATS && stats[i].key != STAT_END; i++) {
        uint8_t *start = out + 2; /* leaves room for the tag and a one-byte length */
        uint8_t *end = put_number(put_number(start, TYPE, stats[i].key), stat_field(&stats[i]),
                                  stat_value(&stats[i]));

        put_length(out, STATS, (size_t)(end - start));
        out = end;
    }
    size_t size = (size_t)(out - body);

    fwrite_unlocked(header, 1, (size_t)(put_length(header, LINE_EVENTS, size) - header),
                    stream->out);
    fwrite_unlocked(body, 1, size, stream->out);
}

static void put_lane(struct proto_stream *stream, struct row *row, int64_t lane, int64_t display_id)
{
    AUTO_FREE char *name = text_as_utf8(row->name);
    off_t body_offset = proto_open(stream, &xplane__plane__descriptor, "lines");
    Xplane__Line line = XPLANE__LINE__INIT;

    line.id = row->id ^ (lane << LANE_ID_SHIFT);
    line.display_id = display_id;
    line.name = name;
    proto_put(stream, &line.base);
    row_take_lane(row, lane, put_event, stream);
    proto_close(stream, body_offset);
}

/* Every plane declares group_id. That makes XProf use our steps instead of deriving its own. */
static off_t open_plane(struct proto_stream *stream, int64_t id, const char *name)
{
    off_t body_offset = proto_open(stream, &xplane__space__descriptor, "planes");
    Xplane__Plane plane = XPLANE__PLANE__INIT;

    plane.id = id;
    plane.name = (char *)name;
    proto_put(stream, &plane.base);
    for (int key = STAT_END + 1; key < STAT_KEYS; key++)
        put_stat_type(stream, key, stat_keys[key].name);
    return body_offset;
}

static void put_plane(struct proto_stream *stream, struct plane *plane)
{
    off_t body_offset = open_plane(stream, plane->id, plane->name);
    int64_t display_id = 0;

    for (uint32_t id = 1; id <= plane->texts.strings.count; id++)
        put_stat_type(stream, STAT_KEYS + id, interned_text(&plane->texts, id));
    plane_visit_types(plane, put_event_type, stream);
    vector_for_each (stat, &plane->stats) {
        Xplane__Stat out = convert_stat(stat);
        Xplane__Plane fragment = XPLANE__PLANE__INIT;

        fragment.n_stats = 1;
        fragment.stats = (Xplane__Stat *[]){&out};
        proto_put(stream, &fragment.base);
    }
    plane_sort(plane);
    vector_for_each (row, &plane->rows)
        for (int64_t lane = 0; (*row)->events.count; lane++)
            put_lane(stream, *row, lane, ++display_id);
    proto_close(stream, body_offset);
}

/* Packs an XLA module of one empty instruction, named like a gradient so as to look like training.
 */
static size_t pack_training_module(uint8_t *out)
{
    const int32_t tuple = 13;
    Xplane__Hlo__Shape shape = XPLANE__HLO__SHAPE__INIT;
    Xplane__Hlo__ProgramShape program_shape = XPLANE__HLO__PROGRAM_SHAPE__INIT;
    Xplane__Hlo__Origin origin = XPLANE__HLO__ORIGIN__INIT;
    Xplane__Hlo__Instruction instruction = XPLANE__HLO__INSTRUCTION__INIT;
    Xplane__Hlo__Computation computation = XPLANE__HLO__COMPUTATION__INIT;
    Xplane__Hlo__Module module = XPLANE__HLO__MODULE__INIT;
    Xplane__Hlo hlo = XPLANE__HLO__INIT;

    shape.element_type = tuple;
    program_shape.result = instruction.shape = &shape;
    origin.op_type = "Marker";
    origin.op_name = "gradient_tape/marker";
    instruction.name = "marker";
    instruction.opcode = "tuple";
    instruction.origin = &origin;
    computation.name = module.entry_name = "main";
    computation.instruction = &instruction;
    module.name = "stallplane_marker";
    module.computation = &computation;
    module.program_shape = &program_shape;
    instruction.id = computation.id = computation.root_id = module.id = module.entry_id = 1;
    hlo.module = &module;
    return xplane__hlo__pack(&hlo, out);
}

/* XProf hides its step-time graph unless the file holds an XLA module that looks like training. */
static void put_training_marker(struct proto_stream *stream)
{
    off_t body_offset = open_plane(stream, 0, "/host:metadata");
    Xplane__EventType type = XPLANE__EVENT_TYPE__INIT;
    Xplane__Stat stat = XPLANE__STAT__INIT;
    uint8_t module[256];

    stat.type_id = STAT_HLO;
    stat.value_case = XPLANE__STAT__VALUE_BYTES_VALUE;
    stat.bytes_value = (ProtobufCBinaryData){.len = pack_training_module(module), .data = module};
    type.id = 1;
    type.name = "stallplane_marker(1)";
    type.n_stats = 1;
    type.stats = (Xplane__Stat *[]){&stat};
    put_event_type_entry(stream, &type);
    proto_close(stream, body_offset);
}

void plane_set_write(struct plane_set *plane_set, struct proto_stream *stream)
{
    vector_for_each (plane, &plane_set->planes)
        put_plane(stream, *plane);
    put_training_marker(stream);
}
