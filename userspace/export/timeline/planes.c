// SPDX-License-Identifier: BSD-2-Clause
/* Stores a timeline's events, sorts them, and splits overlapping events into lanes. */
#include "export/timeline/planes.h"

#include "base/hash.h"

#define FLOW_ID_BITS 56
#define MAX_LANES 64

struct event_type {
    uint64_t key; /* the string ids of the type's name and label */
    uint32_t id;
    UT_hash_handle hh;
};

static void plane_destroy(struct plane *plane)
{
    vector_for_each (row, &plane->rows) {
        vector_deinit(&(*row)->events);
        vector_deinit(&(*row)->stats);
        free((*row)->name);
        free(*row);
    }
    vector_deinit(&plane->rows);
    vector_deinit(&plane->stats);
    string_pool_deinit(&plane->texts);
    string_pool_deinit(&plane->names);
    hash_destroy(plane->types, free);
    free(plane->name);
    free(plane);
}

void plane_set_deinit(struct plane_set *plane_set)
{
    vector_for_each (plane, &plane_set->planes)
        plane_destroy(*plane);
    vector_deinit(&plane_set->planes);
}

struct plane *plane_set_add(struct plane_set *plane_set, int64_t id, char *name)
{
    struct plane *plane = allocate(1, sizeof(*plane));

    plane->plane_set = plane_set;
    plane->id = id;
    plane->name = name;
    vector_push(&plane_set->planes, plane);
    return plane;
}

struct row *plane_add_row(struct plane *plane, int64_t id, uint64_t order, char *name)
{
    struct row *row = allocate(1, sizeof(*row));

    row->plane = plane;
    row->id = id;
    row->order = order;
    row->name = name;
    vector_push(&plane->rows, row);
    return row;
}

void row_add_event(struct row *row, struct period period, const char *name, const char *label)
{
    struct plane *plane = row->plane;
    uint64_t key = pair_key(intern_id(&plane->names, name), intern_id(&plane->names, label));
    struct event_type *type = hash_ensure(plane->types, key);

    if (!type->id)
        type->id = HASH_COUNT(plane->types);
    vector_push(&row->events, (struct row_event){.period = period,
                                                 .type_id = type->id,
                                                 .first_stat = (uint32_t)row->stats.count});
    vector_push(&row->stats, (struct event_stat){.key = STAT_END});
    plane->plane_set->event_count++;
}

static void add_stat(struct row *row, struct event_stat stat)
{
    *vector_last(&row->stats) = stat;
    vector_push(&row->stats, (struct event_stat){.key = STAT_END});
}

void row_add_number(struct row *row, enum stat_key key, uint64_t number)
{
    add_stat(row, (struct event_stat){.key = key, .number = number});
}

void row_add_text(struct row *row, enum stat_key key, const char *text)
{
    if (text)
        add_stat(row,
                 (struct event_stat){.key = key, .text_id = intern_id(&row->plane->texts, text)});
}

void row_add_flow(struct row *row, enum flow_end end, enum flow_category category, uint64_t id)
{
    id &= (UINT64_C(1) << FLOW_ID_BITS) - 1;
    row_add_number(row, STAT_FLOW, end | id << 2 | (uint64_t)category << (2 + FLOW_ID_BITS));
}

void plane_add_number(struct plane *plane, enum stat_key key, uint64_t number)
{
    vector_push(&plane->stats, (struct event_stat){.key = key, .number = number});
}

void plane_add_text(struct plane *plane, enum stat_key key, const char *text)
{
    if (text)
        vector_push(&plane->stats,
                    (struct event_stat){.key = key, .text_id = intern_id(&plane->texts, text)});
}

void plane_visit_types(const struct plane *plane, event_type_sink *sink, void *context)
{
    hash_for_each (type, plane->types)
        sink(context, type->id, interned_text(&plane->names, (uint32_t)(type->key >> 32)),
             interned_text(&plane->names, (uint32_t)type->key));
}

static int compare_events(const void *left, const void *right)
{
    const struct row_event *a = left, *b = right;

    if (a->period.start_ns != b->period.start_ns)
        return COMPARE(a->period.start_ns, b->period.start_ns);
    if (a->period.end_ns != b->period.end_ns)
        return COMPARE(b->period.end_ns, a->period.end_ns);
    return COMPARE(a->first_stat, b->first_stat);
}

static int compare_rows(const void *left, const void *right)
{
    const struct row *a = *(struct row *const *)left, *b = *(struct row *const *)right;

    return COMPARE(a->order, b->order) ?: COMPARE(a->id, b->id);
}

void plane_sort(struct plane *plane)
{
    vector_sort(&plane->rows, compare_rows);
    vector_for_each (row, &plane->rows)
        vector_sort(&(*row)->events, compare_events);
}

void row_take_lane(struct row *row, int64_t lane, event_sink *sink, void *context)
{
    VECTOR(uint64_t) enclosing_ends_ns = {0};
    size_t kept = 0;

    vector_for_each (event, &row->events) {
        while (enclosing_ends_ns.count &&
               *vector_last(&enclosing_ends_ns) <= event->period.start_ns)
            enclosing_ends_ns.count--;
        if (enclosing_ends_ns.count && *vector_last(&enclosing_ends_ns) < event->period.end_ns &&
            lane < MAX_LANES - 1) {
            row->events.items[kept++] = *event;
        } else {
            vector_push(&enclosing_ends_ns, event->period.end_ns);
            sink(context, row, event);
        }
    }
    row->events.count = kept;
    vector_deinit(&enclosing_ends_ns);
}
