// SPDX-License-Identifier: BSD-2-Clause
#include "export/html_paths.h"

struct reading {
    const struct html_capture *capture;
    struct timeline *timeline;
    struct plane *plane;
};

static void add_event(struct timeline *timeline, struct row *row, const struct charge *charge)
{
    if (!period_length(charge->period) || !timeline_shows(timeline, charge->period))
        return;
    const struct stack *python = charge->python ?: charge->awaited_in;
    const struct stack *stack = python ?: charge->native;
    AUTO_FREE char *site = stack ? describe_frame(stack_site(stack)) : NULL;
    const char *subject = site ?: charge->resource;
    AUTO_FREE char *label =
        format_string("%s%s%s", part_words[charge->part].label, subject ? ": " : "", subject ?: "");

    row_add_event(row, charge->period, part_words[charge->part].key, label);
    row_add_text(row, STAT_THREAD,
                 charge->thread ? timeline_thread_label(timeline, charge->thread) : NULL);
    row_add_text(row, STAT_RESOURCE, charge->resource);
    row_add_text(row, STAT_HOLDER,
                 charge->holder ? timeline_thread_label(timeline, charge->holder) : NULL);
    timeline_add_stacks(row, python, charge->native);
}

/* Joins like charges that adjoin. `open` is the one that has yet to be added. */
static void extend_path(struct timeline *timeline, struct row *row, struct charge *open,
                        struct charge next, enum part part, struct period period)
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

/* What the GPU hid of a charge comes first in it, and a straggler first in the collectives. */
static void add_path(struct timeline *timeline, struct row *row, const struct step *step,
                     const struct step_detail *detail)
{
    uint64_t straggler_ns = step->parts_ns[PART_STRAGGLER];
    struct charge open = {0};

    vector_for_each (charge, &detail->charges) {
        struct period period = charge->period;
        uint64_t lost_from_ns = period.end_ns - min_u64(charge->lost_ns, period_length(period));
        uint64_t late_ns =
            charge->part == PART_COLLECTIVE ? min_u64(straggler_ns, charge->lost_ns) : 0;

        straggler_ns -= late_ns;
        extend_path(timeline, row, &open, *charge, PART_GPU_BUSY,
                    (struct period){period.start_ns, lost_from_ns});
        extend_path(timeline, row, &open, *charge, PART_STRAGGLER,
                    (struct period){lost_from_ns, lost_from_ns + late_ns});
        extend_path(timeline, row, &open, *charge, charge->part,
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
