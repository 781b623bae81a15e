// SPDX-License-Identifier: BSD-2-Clause
#include "export/html/html_paths.h"

#include "analyze/findings/uneven_steps.h"

struct reading {
    const struct html_capture *capture;
    struct timeline *timeline;
    struct plane *plane;
};

static void add_event(struct timeline *timeline, struct row *row, const struct segment *segment)
{
    if (!period_length(segment->period) || !timeline_shows(timeline, segment->period))
        return;
    const struct stack *python = segment->python ?: segment->awaited_in;
    const struct stack *stack = python ?: segment->native;
    AUTO_FREE char *site = stack ? describe_frame(stack_site(stack)) : NULL;
    const char *subject = site ?: segment->resource;
    AUTO_FREE char *label = format_string("%s%s%s", category_words[segment->category].label,
                                          subject ? ": " : "", subject ?: "");

    row_add_event(row, segment->period, category_words[segment->category].key, label);
    row_add_text(row, STAT_THREAD,
                 segment->thread ? timeline_thread_label(timeline, segment->thread) : NULL);
    row_add_text(row, STAT_RESOURCE, segment->resource);
    row_add_text(row, STAT_HOLDER,
                 segment->holder ? timeline_thread_label(timeline, segment->holder) : NULL);
    timeline_add_stacks(row, python, segment->native);
}

/* Joins like segments that adjoin. `open` is the one that has yet to be added. */
static void extend_path(struct timeline *timeline, struct row *row, struct segment *open,
                        struct segment next)
{
    if (open->period.end_ns == next.period.start_ns && open->category == next.category &&
        open->thread == next.thread && open->python == next.python &&
        open->resource == next.resource && (next.python || open->native == next.native)) {
        open->period.end_ns = next.period.end_ns;
        return;
    }
    add_event(timeline, row, open);
    *open = next;
}

static void add_path(struct timeline *timeline, struct row *row, const struct loop_summary *loop,
                     const struct step *step, const struct step_detail *detail)
{
    segment_list segments = {0};
    struct segment open = {0};

    split_as_summarised(loop, step, detail, &segments);
    vector_for_each (segment, &segments)
        extend_path(timeline, row, &open, *segment);
    add_event(timeline, row, &open);
    vector_deinit(&segments);
}

static void on_step(void *context, const struct loop *loop, const struct step *step,
                    const struct step_detail *detail)
{
    const struct reading *reading = context;

    for (size_t i = 0; i < reading->capture->loops.count; i++) {
        const struct loop_summary *kept = reading->capture->loops.items[i];
        size_t index = loop_summary_step_at(kept, step->period.start_ns);

        if (kept->loop->index == loop->index && index < kept->steps.count)
            add_path(reading->timeline, reading->plane->rows.items[i], kept,
                     &kept->steps.items[index], detail);
    }
}

static void on_record(void *analysis, const struct record *record)
{
    analysis_push(analysis, record);
}

struct error *html_add_paths(const struct html_capture *capture, struct timeline *timeline,
                             struct plane **plane)
{
    *plane = scene_add_plane(&timeline->scene, 0, NULL);
    if (!capture->loops.count)
        return NULL;
    struct reading reading = {capture, timeline, *plane};
    struct analysis *analysis = analysis_create(on_step, &reading);

    for (size_t i = 0; i < capture->loops.count; i++)
        plane_add_row(*plane, 0, i, NULL);
    struct error *error = capture_read(capture->reader, on_record, analysis);

    if (!error)
        analysis_finish(analysis);
    analysis_destroy(analysis);
    return error;
}
