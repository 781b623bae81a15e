// SPDX-License-Identifier: BSD-2-Clause
#include "export/html_paths.h"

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
    AUTO_FREE char *label = format_string("%s%s%s", part_words[segment->part].label,
                                          subject ? ": " : "", subject ?: "");

    row_add_event(row, segment->period, part_words[segment->part].key, label);
    row_add_text(row, STAT_THREAD,
                 segment->thread ? timeline_thread_label(timeline, segment->thread) : NULL);
    row_add_text(row, STAT_RESOURCE, segment->resource);
    row_add_text(row, STAT_HOLDER,
                 segment->holder ? timeline_thread_label(timeline, segment->holder) : NULL);
    timeline_add_stacks(row, python, segment->native);
}

/* Joins like segments that adjoin. `open` is the one that has yet to be added. */
static void extend_path(struct timeline *timeline, struct row *row, struct segment *open,
                        struct segment next, enum part part, struct period period)
{
    if (!period_length(period))
        return;
    next.part = part;
    next.period = period;
    if (open->period.end_ns == period.start_ns && open->part == part &&
        open->thread == next.thread && open->python == next.python &&
        open->resource == next.resource && (next.python || open->native == next.native)) {
        open->period.end_ns = period.end_ns;
        return;
    }
    add_event(timeline, row, open);
    *open = next;
}

/* What the GPU hid of a segment comes first in it, and a straggler first in the collectives. */
static void add_path(struct timeline *timeline, struct row *row, const struct step *step,
                     const struct step_detail *detail)
{
    uint64_t straggler_ns = step->parts_ns[PART_STRAGGLER];
    struct segment open = {0};

    vector_for_each (segment, &detail->segments) {
        struct period period = segment->period;
        uint64_t lost_from_ns = period.end_ns - min_u64(segment->lost_ns, period_length(period));
        uint64_t late_ns =
            segment->part == PART_COLLECTIVE ? min_u64(straggler_ns, segment->lost_ns) : 0;

        straggler_ns -= late_ns;
        extend_path(timeline, row, &open, *segment, PART_GPU_BUSY,
                    (struct period){period.start_ns, lost_from_ns});
        extend_path(timeline, row, &open, *segment, PART_STRAGGLER,
                    (struct period){lost_from_ns, lost_from_ns + late_ns});
        extend_path(timeline, row, &open, *segment, segment->part,
                    (struct period){lost_from_ns + late_ns, period.end_ns});
    }
    add_event(timeline, row, &open);
}

static void on_step(void *context, const struct loop *loop, const struct step *step,
                    const struct step_detail *detail)
{
    const struct reading *reading = context;

    for (size_t i = 0; i < reading->capture->loops.count; i++) {
        const struct loop_summary *kept = reading->capture->loops.items[i];
        size_t index = loop_summary_step_at(kept, step->period.start_ns);

        if (kept->loop->index == loop->index && index < kept->steps.count)
            add_path(reading->timeline, reading->plane->rows.items[i], &kept->steps.items[index],
                     detail);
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
