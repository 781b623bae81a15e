// SPDX-License-Identifier: BSD-2-Clause
/* Encodes a timeline for the page, and shrinks it until it fits in `max_detail_bytes`. */
#include "export/html/html_timeline.h"

#include "analyze/summary/step_reader.h"
#include "base/text.h"
#include "export/timeline/timeline_fill.h"

#define MAX_FACT_LINES 48
#define BYTES_PER_EVENT 12 /* a first estimate; a block that is too large is built again */
#define MIN_EVENTS 200     /* shrinking stops here, even if the block is still too large */

struct event_type_names {
    const char *name;
    const char *label;
};

/*
 * The page stores an event as a start, a length and a kind. A kind holds what similar events share:
 * [label, category, facts...]. A fact is a stat that the page shows: [name, lines...]. Labels,
 * names and lines are indexes into `texts`. The category is null except on a critical path.
 */
struct html_events {
    const struct summary *summary;
    struct string_pool texts;
    struct string_pool kind_keys; /* each kind as JSON text, to find duplicates */
    json_t *kinds;
    const struct plane *plane;             /* the plane of the row that was described last */
    VECTOR(struct event_type_names) types; /* the event types of `plane`, indexed by id - 1 */
};

struct path_rows {
    const struct html_capture *capture;
    struct timeline *timeline;
    struct plane *plane; /* has one row for each of the capture's loops, in order */
};

/* The stats that the page shows, each with the character that splits its value into lines, if any.
 */
static const struct {
    const char *name;
    const char *separator;
} facts[STAT_KEYS] = {
    [STAT_THREAD] = {"thread", ""},           [STAT_RESOURCE] = {"resource", ""},
    [STAT_HOLDER] = {"held by", ""},          [STAT_WOKEN_BY] = {"woken by", ""},
    [STAT_LAUNCHED_BY] = {"launched by", ""}, [STAT_CPU] = {"CPU", ""},
    [STAT_RESULT] = {"result", ""},           [STAT_NOTE] = {"note", ""},
    [STAT_KERNEL_DETAILS] = {"launch", ""},   [STAT_COPY_DETAILS] = {"copy", ""},
    [STAT_PYTHON_STACK] = {"Python", "\n"},   [STAT_NATIVE_STACK] = {"native", "\n"},
    [STAT_KERNEL_STACK] = {"kernel", ";"},
};

static void html_events_deinit(struct html_events *events)
{
    string_pool_deinit(&events->texts);
    string_pool_deinit(&events->kind_keys);
    json_decref(events->kinds);
    vector_deinit(&events->types);
}

static json_t *text_index(struct html_events *events, const char *string)
{
    return number(intern_id(&events->texts, string) - 1);
}

static json_t *describe_fact(struct html_events *events, const struct plane *plane,
                             const struct event_stat *stat)
{
    AUTO_FREE char *value = stat->text_id ? copy_string(interned_text(&plane->texts, stat->text_id))
                                          : format_string("%" PRId64, (int64_t)stat->number);
    json_t *fact = json_pack("[o]", text_index(events, facts[stat->key].name));

    for (char *rest = value; rest;) {
        const char *line = strsep(&rest, facts[stat->key].separator);

        if (json_array_size(fact) == MAX_FACT_LINES && rest) {
            line = STACK_CUT;
            rest = NULL;
        }
        json_array_append_new(fact, text_index(events, line));
    }
    return fact;
}

/* Returns the index of the event's kind, and adds the kind if it is new. */
static uint32_t intern_kind(struct html_events *events, const struct row *row,
                            const struct row_event *event, bool is_path)
{
    struct event_type_names type = events->types.items[event->type_id - 1];
    json_t *kind = json_pack("[oo]", text_index(events, type.label ?: type.name),
                             text(is_path ? type.name : NULL));

    for (const struct event_stat *stat = &row->stats.items[event->first_stat];
         stat->key != STAT_END; stat++)
        if (facts[stat->key].name)
            json_array_append_new(kind, describe_fact(events, row->plane, stat));
    AUTO_FREE char *key = json_dumps(kind, JSON_COMPACT);
    uint32_t id = intern_id(&events->kind_keys, key);

    if (id > json_array_size(events->kinds))
        json_array_append(events->kinds, kind);
    json_decref(kind);
    return id - 1;
}

static void collect_type(void *context, uint32_t id, const char *name, const char *label)
{
    vector_push(&((struct html_events *)context)->types,
                (struct event_type_names){.name = name, .label = label});
}

/* The page draws no wake-up arrows, so it skips the empty events that only anchor one. */
static bool is_arrow_anchor(const struct row *row, const struct row_event *event)
{
    return !period_length(event->period) && row->stats.items[event->first_stat].key == STAT_FLOW;
}

/*
 * `group` is the heading above the row. `kind` is the type of row, not an event's kind. In a row of
 * type "path", event names are category keys.
 */
static json_t *describe_row(struct html_events *events, const struct row *row, const char *group,
                            const char *kind)
{
    struct memory_file starts, lengths, kinds;
    bool is_path = strcmp(kind, "path") == 0;
    int64_t last_start = 0;

    if (!events->types.items || events->plane != row->plane) {
        events->plane = row->plane;
        events->types.count = 0;
        vector_reserve(&events->types, 1);
        plane_visit_types(row->plane, collect_type, events);
    }
    memory_file_open(&starts);
    memory_file_open(&lengths);
    memory_file_open(&kinds);
    vector_for_each (event, &row->events) {
        int64_t start = page_time(events->summary, event->period.start_ns);

        if (is_arrow_anchor(row, event))
            continue;
        column_add(&starts, (int64_t)((uint64_t)start - (uint64_t)last_start));
        column_add(&lengths, (int64_t)period_length(event->period));
        column_add(&kinds, intern_kind(events, row, event, is_path));
        last_start = start;
    }
    return OBJECT({"group", page_name(group)}, {"kind", text(kind)},
                  {"starts", column_finish(&starts)}, {"lengths", column_finish(&lengths)},
                  {"kinds", column_finish(&kinds)});
}

/* Call this after all rows have been described, since describing a row adds to `texts`. */
static json_t *describe_texts(const struct html_events *events)
{
    json_t *texts = json_array();

    vector_for_each (string, &events->texts.strings)
        json_array_append_new(texts, page_name(*string));
    return texts;
}

static void add_segment(struct timeline *timeline, struct row *row, const struct segment *segment)
{
    if (!period_length(segment->period) || !timeline_shows(timeline, segment->period))
        return;
    const struct stack *python = segment->python ?: segment->awaited_in;
    const struct stack *stack = python ?: segment->native;
    AUTO_FREE char *site = stack ? describe_frame(stack_site(stack)) : NULL;
    const char *subject = site ?: segment->resource;
    AUTO_FREE char *label = format_string("%s%s%s", category_info[segment->category].label,
                                          subject ? ": " : "", subject ?: "");

    row_add_event(row, segment->period, category_info[segment->category].key, label);
    row_add_text(row, STAT_THREAD,
                 segment->thread ? timeline_thread_label(timeline, segment->thread) : NULL);
    row_add_text(row, STAT_RESOURCE, segment->resource);
    row_add_text(row, STAT_HOLDER,
                 segment->holder ? timeline_thread_label(timeline, segment->holder) : NULL);
    timeline_add_stacks(row, python, segment->native);
}

/* Merges adjacent, similar segments. `pending` is the segment that has not been added yet. */
static void extend_path(struct timeline *timeline, struct row *row, struct segment *pending,
                        struct segment next)
{
    if (pending->period.end_ns == next.period.start_ns && pending->category == next.category &&
        pending->thread == next.thread && pending->python == next.python &&
        pending->resource == next.resource && (next.python || pending->native == next.native)) {
        pending->period.end_ns = next.period.end_ns;
        return;
    }
    add_segment(timeline, row, pending);
    *pending = next;
}

static void add_path_of_step(void *context, const struct loop_summary *loop,
                             const struct step *step, const segment_list *segments)
{
    const struct path_rows *paths = context;

    for (size_t i = 0; i < paths->capture->loops.count; i++) {
        struct row *row = paths->plane->rows.items[i];
        struct segment pending = {0};

        if (paths->capture->loops.items[i] != loop)
            continue;
        vector_for_each (segment, segments)
            extend_path(paths->timeline, row, &pending, *segment);
        add_segment(paths->timeline, row, &pending);
    }
}

/* Fills the plane with each loop's critical path. */
static struct error *add_paths(const struct html_capture *capture, struct timeline *timeline,
                               struct plane *plane)
{
    struct path_rows paths = {.capture = capture, .timeline = timeline, .plane = plane};

    if (!capture->loops.count)
        return NULL;
    for (size_t i = 0; i < capture->loops.count; i++)
        plane_add_row(plane, 0, i, NULL);
    return read_steps_again(capture->summary, capture->reader,
                            (struct reader_sinks){.step = add_path_of_step, .context = &paths});
}

static void add_gpu_rows(struct html_events *events, const struct timeline *timeline, json_t *rows)
{
    vector_for_each (gpu, &timeline->gpus) {
        AUTO_FREE char *group = format_string("GPU %u", gpu->device);

        vector_for_each (stream, &gpu->plane->rows) {
            json_t *row = describe_row(events, *stream, group, "stream");

            json_object_set_new(row, "name", text((*stream)->name));
            json_array_append_new(rows, row);
        }
    }
}

static void add_thread_rows(struct html_events *events, struct timeline *timeline, json_t *rows)
{
    static const struct {
        enum thread_row row;
        const char *name;
    } kinds[] = {{ROW_STATES, "states"},         {ROW_SPANS, "ranges"},
                 {ROW_STACKS, "stacks"},         {ROW_OPERATORS, "operators"},
                 {ROW_CUDA_CALLS, "CUDA calls"}, {ROW_SYSCALLS, "syscalls"}};

    vector_for_each (thread, &timeline->summary->model->threads.all) {
        for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++) {
            const struct row *row = timeline->threads[(*thread)->index].rows[kinds[i].row];

            if (row && row->events.count)
                json_array_append_new(rows, describe_row(events, row,
                                                         timeline_thread_label(timeline, *thread),
                                                         kinds[i].name));
        }
    }
}

static json_t *describe_curve(const struct summary *summary, const struct row *row)
{
    bool is_gpu = starts_with(row->name, "GPU");
    struct memory_file times, sizes;

    memory_file_open(&times);
    memory_file_open(&sizes);
    vector_for_each (event, &row->events) {
        const struct event_stat *stat = &row->stats.items[event->first_stat];

        while (stat->key != STAT_BYTES_ALLOCATED)
            stat++;
        column_add(&times, page_time(summary, event->period.start_ns));
        column_add(&sizes, (int64_t)stat->number);
    }
    /* Strip the "Host 01: " prefix, which only serves to sort the curves in XProf. */
    return OBJECT({"name", page_name(is_gpu ? row->name : strchr(row->name, ':') + 2)},
                  {"is_gpu", json_boolean(is_gpu)}, {"times", column_finish(&times)},
                  {"sizes", column_finish(&sizes)});
}

static json_t *describe_curves(const struct timeline *timeline)
{
    json_t *curves = json_array();

    vector_for_each (row, &timeline->host->rows)
        if ((*row)->has_instants && (*row)->events.count)
            json_array_append_new(curves, describe_curve(timeline->summary, *row));
    return curves;
}

static json_t *describe_detail(struct timeline *timeline, const struct plane *paths)
{
    const struct summary *summary = timeline->summary;
    CLEANUP(html_events_deinit)
    struct html_events events = {.summary = summary, .kinds = json_array()};
    json_t *rows = json_array(), *path_rows = json_array(), *detailed = json_array();

    add_gpu_rows(&events, timeline, rows);
    add_thread_rows(&events, timeline, rows);
    vector_for_each (row, &paths->rows)
        json_array_append_new(path_rows, describe_row(&events, *row, "Critical path", "path"));
    vector_for_each (period, &timeline->detailed.periods)
        json_array_append_new(
            detailed, page_period(summary, period_clip(*period, summary->model->recording.period)));
    return OBJECT({"memory", describe_curves(timeline)}, {"paths", path_rows},
                  {"timeline", OBJECT({"detailed", detailed}, {"rows", rows},
                                      {"is_cut", json_boolean(timeline->has_hit_limit)},
                                      {"kinds", json_incref(events.kinds)},
                                      {"texts", describe_texts(&events)})});
}

static struct error *pack_with_budget(const struct html_capture *capture, uint64_t event_budget,
                                      char **block)
{
    CLEANUP(timeline_deinit) struct timeline timeline;
    struct error *error = timeline_fill(&timeline, capture->summary, capture->reader, event_budget);

    if (error)
        return error;
    struct plane *paths = plane_set_add(&timeline.plane_set, 0, NULL);

    timeline.event_limit += event_budget; /* timeline_fill left no room for critical paths */
    error = add_paths(capture, &timeline, paths);
    if (!error)
        *block = html_block("detail", describe_detail(&timeline, paths));
    return error;
}

struct error *html_pack_detail(const struct html_capture *capture, char **block)
{
    for (uint64_t budget = capture->max_detail_bytes / BYTES_PER_EVENT;;) {
        struct error *error = pack_with_budget(capture, budget, block);

        if (error || strlen(*block) <= capture->max_detail_bytes || budget <= MIN_EVENTS)
            return error;
        /* Scale the event count down to fit, less a third so that few tries are needed. */
        budget = budget * capture->max_detail_bytes / strlen(*block) * 2 / 3;
        free(take(*block));
    }
}
