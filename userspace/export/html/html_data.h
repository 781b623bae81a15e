// SPDX-License-Identifier: BSD-2-Clause
/*
 * Types and helpers for building the page's data, which page/data.js reads. Functions that return
 * JSON return a new reference. Times are relative to the start of their recording.
 */
#pragma once

#include <inttypes.h>

#include "analyze/summary/summary.h"
#include "export/html/html_document.h"
#include "export/json/json_values.h"

#define PAGE_NAME_BYTES 400 /* longer names are abbreviated */

/* What the page shows of one capture, and how many bytes that may take. */
struct html_capture {
    const struct summary *summary;
    struct capture_reader *reader;
    VECTOR(const struct loop_summary *) loops; /* the loops that get graphs */
    bool rounds_categories;  /* the page has too many steps for exact times by category */
    size_t max_flame_bytes;  /* the limit for each loop's flame graph */
    size_t max_detail_bytes; /* the limit for the timeline and the memory curves together */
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

/*
 * Returns a new string such as "python 1234", like timeline_thread_label. `thread` may come from a
 * later reading of the capture, so its name is looked up in the summary's model.
 */
static inline char *page_thread_label(const struct summary *summary, const struct thread *thread)
{
    const struct thread *final = summary->model->threads.all.items[thread->index];

    return format_string("%s %u", final->name ?: "thread", thread->tid);
}

/*
 * A column is a string of numbers, each followed by a comma. Such a string takes far less memory
 * than a JSON array.
 */
static inline void column_add(struct memory_file *column, int64_t value)
{
    fprintf(column->out, "%" PRId64 ",", value);
}

/* Returns the column as a JSON string, and deinits the column. */
static inline json_t *column_finish(struct memory_file *column)
{
    json_t *value = json_string(memory_file_text(column));

    memory_file_deinit(column);
    return value;
}
