// SPDX-License-Identifier: BSD-2-Clause
/*
 * What the makers of the page's data share. page/data.js reads that data. Each maker returns a new
 * reference. Times count from the start of their recording.
 */
#pragma once

#include <inttypes.h>

#include "analyze/summary/summary.h"
#include "export/html/html_document.h"
#include "export/json/json_values.h"

#define PAGE_NAME_BYTES 400

/* One capture's share of the page. */
struct html_capture {
    const struct summary *summary;
    struct capture_reader *reader;
    VECTOR(const struct loop_summary *) loops; /* those that get graphs */
    bool rounds_categories; /* the page has too many steps to give each part to the nanosecond */
    size_t flame_bytes;     /* for each loop */
    size_t detail_bytes;    /* for its timeline and its memory */
};

static inline int64_t page_time(const struct summary *summary, uint64_t time_ns)
{
    return (int64_t)(time_ns - summary->model->recording.period.start_ns);
}

static inline json_t *page_period(const struct summary *summary, struct period period)
{
    return json_pack("[II]", (json_int_t)page_time(summary, period.start_ns),
                     (json_int_t)page_time(summary, period.end_ns));
}

static inline json_t *page_name(const char *name)
{
    AUTO_FREE char *abridged = name ? text_abbreviate(name, PAGE_NAME_BYTES) : NULL;

    return text(abridged);
}

/* As timeline_thread_label has it. The thread may be that of a later reading. */
static inline char *page_thread_label(const struct summary *summary, const struct thread *thread)
{
    const struct thread *final = summary->model->threads.all.items[thread->index];

    return format_string("%s %u", final->name ?: "thread", thread->tid);
}

/* A column is a string of numbers, each followed by a comma: far smaller in memory than an array.
 */
static inline void column_add(struct memory_file *column, int64_t value)
{
    fprintf(column->out, "%" PRId64 ",", value);
}

/* Also deinits it. */
static inline json_t *column_finish(struct memory_file *column)
{
    json_t *value = json_string(memory_file_text(column));

    memory_file_deinit(column);
    return value;
}
