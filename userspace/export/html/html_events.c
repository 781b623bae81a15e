// SPDX-License-Identifier: BSD-2-Clause
#include "export/html/html_events.h"

#define MAX_LINES 48

/* The stats that mean something to a person, and what parts their lines, if they have several. */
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

void html_events_deinit(struct html_events *events)
{
    string_pool_deinit(&events->texts);
    string_pool_deinit(&events->kind_keys);
    json_decref(events->kinds);
    vector_deinit(&events->types);
}

static json_t *index_of(struct html_events *events, const char *words)
{
    return number(intern_id(&events->texts, words) - 1);
}

static json_t *describe_fact(struct html_events *events, const struct plane *plane,
                             const struct scene_stat *stat)
{
    AUTO_FREE char *value = stat->text_id ? copy_string(interned_text(&plane->texts, stat->text_id))
                                          : format_string("%" PRId64, (int64_t)stat->number);
    json_t *fact = json_pack("[o]", index_of(events, facts[stat->key].name));

    for (char *rest = value; rest;) {
        const char *line = strsep(&rest, facts[stat->key].separator);

        if (json_array_size(fact) == MAX_LINES && rest) {
            line = STACK_CUT;
            rest = NULL;
        }
        json_array_append_new(fact, index_of(events, line));
    }
    return fact;
}

static uint32_t kind_of(struct html_events *events, const struct row *row,
                        const struct scene_event *event, bool is_path)
{
    struct type_words type = events->types.items[event->type_id - 1];
    json_t *kind = json_pack("[oo]", index_of(events, type.label ?: type.name),
                             text(is_path ? type.name : NULL));

    for (const struct scene_stat *stat = &row->stats.items[event->first_stat];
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

static void note_type(void *context, uint32_t id, const char *name, const char *label)
{
    vector_push(&((struct html_events *)context)->types, (struct type_words){name, label});
}

/* The page names a waker, and draws no arrow from it. */
static bool is_end_of_arrow(const struct row *row, const struct scene_event *event)
{
    return !period_length(event->period) && row->stats.items[event->first_stat].key == STAT_FLOW;
}

json_t *html_describe_row(struct html_events *events, const struct row *row, const char *group,
                          const char *kind)
{
    struct memory_file starts, lengths, kinds;
    bool is_path = strcmp(kind, "path") == 0;
    int64_t last_start = 0;

    if (events->plane != row->plane) {
        events->plane = row->plane;
        events->types.count = 0;
        plane_visit_types(row->plane, note_type, events);
    }
    memory_file_open(&starts);
    memory_file_open(&lengths);
    memory_file_open(&kinds);
    vector_for_each (event, &row->events) {
        int64_t start = page_time(events->summary, event->period.start_ns);

        if (is_end_of_arrow(row, event))
            continue;
        column_add(&starts, (int64_t)((uint64_t)start - (uint64_t)last_start));
        column_add(&lengths, (int64_t)period_length(event->period));
        column_add(&kinds, kind_of(events, row, event, is_path));
        last_start = start;
    }
    return OBJECT({"group", page_name(group)}, {"kind", text(kind)},
                  {"starts", column_finish(&starts)}, {"lengths", column_finish(&lengths)},
                  {"kinds", column_finish(&kinds)});
}

json_t *html_describe_texts(const struct html_events *events)
{
    json_t *texts = json_array();

    vector_for_each (words, &events->texts.strings)
        json_array_append_new(texts, page_name(*words));
    return texts;
}
