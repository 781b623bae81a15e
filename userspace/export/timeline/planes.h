// SPDX-License-Identifier: BSD-2-Clause
/*
 * The planes, rows and events of an XSpace, in a compact form. A plane is a group of rows, such as
 * those of the host or of one GPU. XProf needs each row sorted by start time, but records arrive by
 * end time, so all events are collected before any is written. The timeline limits their number.
 */
#pragma once

#include <stdbool.h>

#include "base/clock.h"
#include "base/intern.h"

/* A stat is an attribute of an event or a plane. xspace/plane_writer.c has each one's name. */
enum stat_key {
    STAT_END,
    STAT_GROUP,
    STAT_STEP_NAME,
    STAT_FLOW,
    STAT_CORRELATION,
    STAT_KERNEL_DETAILS,
    STAT_COPY_DETAILS,
    STAT_LAUNCHED_BY,
    STAT_OP,
    STAT_CPU,
    STAT_RESOURCE,
    STAT_KERNEL_STACK,
    STAT_PYTHON_STACK,
    STAT_NATIVE_STACK,
    STAT_THREAD,
    STAT_HOLDER,
    STAT_WOKEN_BY,
    STAT_RESULT,
    STAT_NOTE,
    STAT_START_TIME,
    STAT_STOP_TIME,
    STAT_VENDOR,
    STAT_DEVICE_NAME,
    STAT_COMPUTE_MAJOR,
    STAT_COMPUTE_MINOR,
    STAT_CLOCK_RATE,
    STAT_CORE_COUNT,
    STAT_MEMORY_SIZE,
    STAT_MEMORY_BANDWIDTH,
    STAT_ALLOCATOR,
    STAT_BYTES_ALLOCATED,
    STAT_BYTES_AVAILABLE,
    STAT_PEAK_BYTES,
    STAT_REQUESTED_BYTES,
    STAT_ALLOCATION_BYTES,
    STAT_REGION,
    STAT_HLO,
    STAT_KEYS,
};

struct event_stat {
    enum stat_key key;
    uint32_t text_id; /* an id in the plane's `texts`; 0 if the stat is a number */
    uint64_t number;
};

struct row_event {
    struct period period;
    uint32_t type_id;
    uint32_t first_stat; /* the event's stats run from this index in row.stats to a STAT_END */
};

struct row {
    struct plane *plane;
    int64_t id;
    uint64_t order; /* rows are shown in ascending order */
    char *name;
    bool has_instants; /* its events are written with length 0, and so add no time to a step */
    VECTOR(struct row_event) events;
    VECTOR(struct event_stat) stats;
};

struct plane {
    struct plane_set *plane_set;
    int64_t id;
    char *name;
    VECTOR(struct row *) rows;
    VECTOR(struct event_stat) stats;
    struct string_pool texts; /* the values of text stats */
    struct string_pool names; /* the names and labels of events */
    struct event_type *types; /* each distinct pair of name and label */
};

struct plane_set {
    uint64_t origin_ns; /* the time that is written as 0 */
    VECTOR(struct plane *) planes;
    size_t event_count;
};

void plane_set_deinit(struct plane_set *plane_set);

/* Both take ownership of the name. */
struct plane *plane_set_add(struct plane_set *plane_set, int64_t id, char *name);
struct row *plane_add_row(struct plane *plane, int64_t id, uint64_t order, char *name);

/* XProf's analyses use `name`. Viewers show `label`, or `name` if `label` is NULL. */
void row_add_event(struct row *row, struct period period, const char *name, const char *label);

/* These add a stat to the row's latest event. A NULL text adds nothing. */
void row_add_number(struct row *row, enum stat_key key, uint64_t number);
void row_add_text(struct row *row, enum stat_key key, const char *text);

/* A flow is an arrow between two events that share an id. These values are XProf's. */
enum flow_end {
    FLOW_TARGET = 1,
    FLOW_SOURCE = 2
};
/* XProf's type of arrow. This is unrelated to enum category. */
enum flow_category {
    FLOW_WAKE_UP = 0,
    FLOW_LAUNCH = 9
};
void row_add_flow(struct row *row, enum flow_end end, enum flow_category category, uint64_t id);

void plane_add_number(struct plane *plane, enum stat_key key, uint64_t number);
void plane_add_text(struct plane *plane, enum stat_key key, const char *text);

typedef void event_type_sink(void *context, uint32_t id, const char *name, const char *label);
void plane_visit_types(const struct plane *plane, event_type_sink *sink, void *context);

const char *stat_name(enum stat_key key);

/* Sorts the rows by `order`, and each row's events by start time, with enclosing events first. */
void plane_sort(struct plane *plane);

typedef void event_sink(void *context, const struct row *row, const struct row_event *event);

/*
 * Passes to `sink` one lane of a sorted row: events that nest or are disjoint. Removes those
 * events, and leaves the ones that partly overlap them for the next lane. `lane` counts from 0. The
 * number of lanes is limited, and the last one takes all remaining events.
 */
void row_take_lane(struct row *row, int64_t lane, event_sink *sink, void *context);
