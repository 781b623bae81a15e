// SPDX-License-Identifier: BSD-2-Clause
/* The page's timeline and memory, taken from the scene that the exports are made of. */
#include "export/html/html_events.h"
#include "export/html/html_paths.h"
#include "export/timeline/timeline_fill.h"

#include "base/text.h"

#define BYTES_PER_EVENT 12 /* a first guess; the block is made again if it comes out too big */
#define LEAST_EVENTS 200

static void add_gpu_rows(struct html_events *events, const struct timeline *timeline, json_t *rows)
{
    vector_for_each (gpu, &timeline->gpus) {
        AUTO_FREE char *group = format_string("GPU %u", gpu->device);

        vector_for_each (stream, &gpu->plane->rows) {
            json_t *row = html_describe_row(events, *stream, group, "stream");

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
                json_array_append_new(
                    rows, html_describe_row(events, row, timeline_thread_label(timeline, *thread),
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
        const struct scene_stat *stat = &row->stats.items[event->first_stat];

        while (stat->key != STAT_BYTES_ALLOCATED)
            stat++;
        column_add(&times, page_time(summary, event->period.start_ns));
        column_add(&sizes, (int64_t)stat->number);
    }
    /* A process's name comes after "Host 01: ", which is there to sort it in XProf. */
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
    CLEANUP(html_events_deinit) struct html_events events = {summary, .kinds = json_array()};
    json_t *rows = json_array(), *path_rows = json_array(), *detailed = json_array();

    add_gpu_rows(&events, timeline, rows);
    add_thread_rows(&events, timeline, rows);
    vector_for_each (row, &paths->rows)
        json_array_append_new(path_rows, html_describe_row(&events, *row, "Critical path", "path"));
    vector_for_each (period, &timeline->detailed.periods)
        json_array_append_new(
            detailed, page_period(summary, period_clip(*period, summary->model->recording.period)));
    return OBJECT({"memory", describe_curves(timeline)}, {"paths", path_rows},
                  {"timeline", OBJECT({"detailed", detailed}, {"rows", rows},
                                      {"is_cut", json_boolean(timeline->has_hit_limit)},
                                      {"kinds", json_incref(events.kinds)},
                                      {"texts", html_describe_texts(&events)})});
}

static struct error *pack(const struct html_capture *capture, uint64_t event_budget, char **block)
{
    CLEANUP(timeline_deinit) struct timeline timeline;
    struct plane *paths = NULL;
    struct error *error = timeline_fill(&timeline, capture->summary, capture->reader, event_budget);

    if (error)
        return error;
    timeline.event_limit += event_budget; /* the budget's estimate does not count the paths */
    error = html_add_paths(capture, &timeline, &paths);
    if (!error)
        *block = html_block("detail", describe_detail(&timeline, paths));
    return error;
}

struct error *html_pack_detail(const struct html_capture *capture, char **block)
{
    for (uint64_t budget = capture->detail_bytes / BYTES_PER_EVENT;;) {
        struct error *error = pack(capture, budget, block);

        if (error || strlen(*block) <= capture->detail_bytes || budget <= LEAST_EVENTS)
            return error;
        budget = budget * capture->detail_bytes / strlen(*block) * 2 / 3;
        free(take(*block));
    }
}
