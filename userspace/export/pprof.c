// SPDX-License-Identifier: BSD-2-Clause
/*
 * Writes a pprof profile. Samples are written as they arrive. The locations and strings that they
 * refer to come afterwards, since protobuf allows fields in any order.
 */
#include "export/profiles.h"

#include <inttypes.h>

#include "base/hash.h"
#include "base/text.h"
#include "export/proto_stream.h"
#include "profile.pb-c.h"

#define MAX_LABELS 8
#define MAPPING_ID 1 /* all locations share one mapping */

enum value {
    VALUE_RUNNING,
    VALUE_WAITING,
    VALUE_WALL,
    VALUES
};

struct function {
    uint64_t key; /* the string ids of the function's name and file */
    uint64_t id;
    UT_hash_handle hh;
};

struct profile {
    const struct summary *summary;
    struct proto_stream stream;
    struct string_pool strings;
    struct function *functions;
    VECTOR(uint64_t) location_ids; /* the stack of the sample that is being written */
};

struct labels {
    Pprof__Label items[MAX_LABELS];
    Pprof__Label *pointers[MAX_LABELS];
    size_t count;
};

static void profile_deinit(struct profile *profile)
{
    proto_stream_deinit(&profile->stream);
    string_pool_deinit(&profile->strings);
    hash_destroy(profile->functions, free);
    vector_deinit(&profile->location_ids);
}

static uint32_t string_id(struct profile *profile, const char *text)
{
    return text && *text ? intern_id(&profile->strings, text) : 0;
}

PRINTF_LIKE(4, 5)
static void add_label(struct profile *profile, struct labels *labels, const char *key,
                      const char *format, ...)
{
    Pprof__Label *label = labels->pointers[labels->count] = &labels->items[labels->count];
    va_list arguments;

    va_start(arguments, format);
    AUTO_FREE char *text = format_string_v(format, arguments);
    va_end(arguments);
    pprof__label__init(label);
    label->key = string_id(profile, key);
    label->text = string_id(profile, text);
    labels->count++;
}

static void collect_labels(struct profile *profile, const struct flame_sample *sample,
                           struct labels *labels)
{
    const struct summary *summary = profile->summary;

    add_label(profile, labels, "cause", "%s", category_info[sample->cause].key);
    add_label(profile, labels, "state", "%s", flame_state_names[sample->state]);
    if (sample->thread)
        add_label(profile, labels, "thread", "%s %u", sample->thread->name ?: "thread",
                  sample->thread->tid);
    if (sample->resource)
        add_label(profile, labels, "resource", "%s", sample->resource);
    if (!sample->loop)
        return;
    const struct rank_loop *joined = summary_joined_loop(summary, sample->loop->loop);

    add_label(profile, labels, sample->is_between_steps ? "before_step" : "step", "%" PRId64,
              sample->step->number);
    if (summary->loops.count > 1)
        add_label(profile, labels, "loop", "%td", sample->loop - summary->loops.items + 1);
    if (joined->has_rank)
        add_label(profile, labels, "rank", "%u", joined->rank.rank);
}

/*
 * Location ids 1 to CATEGORY_COUNT are the categories' "no stack" locations. A frame's location id
 * is CATEGORY_COUNT plus the frame's id.
 */
static void put_sample(void *context, const struct flame_sample *sample)
{
    struct profile *profile = context;
    int64_t time_ns = (int64_t)min_u64(sample->time_ns, INT64_MAX);
    int64_t values[VALUES] = {
        [VALUE_RUNNING] = sample->state == FLAME_RUNNING ? time_ns : 0,
        [VALUE_WAITING] = sample->state == FLAME_WAITING ? time_ns : 0,
        [VALUE_WALL] = time_ns,
    };
    Pprof__Sample out = PPROF__SAMPLE__INIT;
    Pprof__Profile fragment = PPROF__PROFILE__INIT;
    struct labels labels = {0};

    profile->location_ids.count = 0;
    for (const struct flame_stack *stack = sample->stack; stack; stack = stack->caller)
        vector_push(&profile->location_ids, CATEGORY_COUNT + stack->frame->id);
    if (!sample->stack)
        vector_push(&profile->location_ids, 1 + sample->cause);
    collect_labels(profile, sample, &labels);
    out.n_location_ids = profile->location_ids.count;
    out.location_ids = profile->location_ids.items;
    out.n_values = VALUES;
    out.values = values;
    out.n_labels = labels.count;
    out.labels = labels.pointers;
    fragment.n_samples = 1;
    fragment.samples = (Pprof__Sample *[]){&out};
    proto_put(&profile->stream, &fragment.base);
}

/* Leaves the function's system name unset, so that pprof does not shorten names like <module>. */
static void put_location(struct profile *profile, uint64_t id, const struct flame_frame *frame)
{
    Pprof__Function function = PPROF__FUNCTION__INIT, *functions = &function;
    Pprof__Line line = PPROF__LINE__INIT;
    Pprof__Location location = PPROF__LOCATION__INIT;
    Pprof__Profile fragment = PPROF__PROFILE__INIT;
    uint32_t name = string_id(profile, frame->function), file = string_id(profile, frame->file);
    struct function *known = hash_ensure(profile->functions, pair_key(name, file));

    if (!known->id) { /* the function's first location also defines the function */
        known->id = HASH_COUNT(profile->functions);
        fragment.n_functions = 1;
    }
    fragment.functions = &functions;
    function.id = line.function_id = known->id;
    function.name = name;
    function.file = file;
    line.line = frame->line;
    location.id = id;
    location.mapping_id = MAPPING_ID;
    location.n_lines = fragment.n_locations = 1;
    location.lines = (Pprof__Line *[]){&line};
    fragment.locations = (Pprof__Location *[]){&location};
    proto_put(&profile->stream, &fragment.base);
}

static void put_profile_metadata(struct profile *profile)
{
    static const char *const names[VALUES] = {"running", "waiting", "wall"};
    const struct summary *summary = profile->summary;
    const struct recording *recording = &summary->model->recording;
    Pprof__ValueType types[VALUES], *pointers[VALUES];
    Pprof__Mapping mapping = PPROF__MAPPING__INIT;
    Pprof__Profile fragment = PPROF__PROFILE__INIT;
    int64_t comment = string_id(profile, summary->loops.count
                                             ? "The critical path of each step, from stallplane"
                                             : "Every thread, from stallplane: there are no steps");

    for (size_t i = 0; i < VALUES; i++) {
        pprof__value_type__init(pointers[i] = &types[i]);
        types[i].name = string_id(profile, names[i]);
        types[i].unit = string_id(profile, "nanoseconds");
    }
    mapping.id = MAPPING_ID;
    mapping.file = string_id(profile, recording->settings.title);
    mapping.has_functions = mapping.has_files = mapping.has_lines = true;
    fragment.n_value_types = VALUES;
    fragment.value_types = pointers;
    fragment.period_type = &types[VALUE_WALL];
    fragment.default_value_type = types[VALUE_WALL].name;
    fragment.n_mappings = fragment.n_comments = 1;
    fragment.mappings = (Pprof__Mapping *[]){&mapping};
    fragment.comments = &comment;
    fragment.duration_ns = (int64_t)period_length(summary->period);
    if (recording->settings.realtime_ns)
        fragment.realtime_ns =
            (int64_t)(recording->settings.realtime_ns +
                      sub_sat(summary->period.start_ns, recording->period.start_ns));
    proto_put(&profile->stream, &fragment.base);
}

/* pprof prints strings unescaped, so escape them for a terminal here. */
static void put_strings(struct profile *profile)
{
    for (uint32_t id = 0; id <= profile->strings.strings.count; id++) {
        AUTO_FREE char *safe = text_for_terminal(interned_text(&profile->strings, id) ?: "");
        Pprof__Profile fragment = PPROF__PROFILE__INIT;

        fragment.n_strings = 1;
        fragment.strings = &safe;
        proto_put(&profile->stream, &fragment.base);
    }
}

struct error *pprof_write(const struct summary *summary, struct capture_reader *reader, FILE *out)
{
    AUTO_FLAME_TABLE struct flame_table table = {0};
    CLEANUP(profile_deinit) struct profile profile = {.summary = summary, .stream = {.out = out}};
    struct error *error = flames_read(summary, reader, &table, put_sample, &profile);

    if (error)
        return error;
    /* pprof hides samples with no location, so each category gets a "no stack" location. */
    for (size_t category = 0; category < CATEGORY_COUNT; category++) {
        AUTO_FREE char *name = format_string("[%s, no stack]", category_info[category].key);

        put_location(&profile, 1 + category, &(struct flame_frame){.function = name});
    }
    vector_for_each (frame, &table.frames)
        put_location(&profile, CATEGORY_COUNT + (*frame)->id, *frame);
    put_profile_metadata(&profile);
    put_strings(&profile);
    return NULL;
}
