// SPDX-License-Identifier: BSD-2-Clause
/* Reads a summary's steps back, and splits their segments to match the summary's categories. */
#include "analyze/summary/step_reader.h"

struct loop_progress {
    const struct loop_summary *summary; /* NULL for a loop that was discarded */
    size_t steps_done;
};

struct step_reader {
    struct reader_sinks sinks;
    VECTOR(struct loop_progress) loops; /* indexed by loop->index */
    segment_list segments;
    struct analysis *analysis; /* NULL unless the capture is being analysed again */
};

/* Moves up to `wanted_ns` from the start of `rest` into a new segment. Returns the time moved. */
static uint64_t split_off(struct segment *rest, enum category category, uint64_t wanted_ns,
                          segment_list *segments)
{
    struct segment piece = *rest;

    piece.category = category;
    piece.lost_ns = min_u64(wanted_ns, period_length(rest->period));
    rest->period.start_ns += piece.lost_ns;
    piece.period.end_ns = rest->period.start_ns;
    rest->lost_ns = period_length(rest->period);
    if (piece.lost_ns)
        vector_push(segments, piece);
    return piece.lost_ns;
}

static bool is_in_code(const struct extra_code *code, const struct segment *segment)
{
    return extra_code_is_in(code, segment->python ?: segment->step_python);
}

/*
 * Time to move from one category to another. If `code` is set, the time is taken first from the
 * segments that ran it.
 */
struct split {
    enum category category, from; /* the destination and the source */
    const struct extra_code *code;
    uint64_t left_ns; /* still to be moved */
};

/* Works out how much time the split must move for the segments to add up to `categories_ns`. */
static void plan_split(struct split *split, const uint64_t categories_ns[CATEGORY_COUNT],
                       const struct segment *segments, size_t count)
{
    split->left_ns = categories_ns[split->category];
    for (const struct segment *segment = segments; segment < segments + count; segment++)
        if (segment->category == split->category)
            split->left_ns = sub_sat(split->left_ns, segment->lost_ns);
}

static void split_range(const struct loop_summary *loop,
                        const uint64_t categories_ns[CATEGORY_COUNT], const struct segment *from,
                        size_t count, segment_list *segments)
{
    struct split splits[] = {
        {.category = CATEGORY_STRAGGLER, .from = CATEGORY_COLLECTIVE},
        {.category = CATEGORY_PIPELINE_BUBBLE, .from = CATEGORY_COLLECTIVE},
        {.category = CATEGORY_COMMUNICATION, .from = CATEGORY_COLLECTIVE},
        {.category = CATEGORY_GPU_IMBALANCE, .from = CATEGORY_GPU_BUSY},
        {.category = CATEGORY_GPU_THROTTLED, .from = CATEGORY_GPU_BUSY},
        {.category = loop->slow_category ?: CATEGORY_SLOW_STEPS,
         .from = CATEGORY_COMPUTE,
         .code = &loop->slow_code},
        {.category = CATEGORY_GROWTH, .from = CATEGORY_COMPUTE, .code = &loop->growing_code},
        {.category = CATEGORY_OUTSIDE_MODEL,
         .from = CATEGORY_COMPUTE,
         .code = &loop->outside_model},
    };

    struct split *splits_end = splits + ARRAY_LENGTH(splits);
    segment_list pieces = {0};

    for (struct split *split = splits; split < splits_end; split++)
        plan_split(split, categories_ns, from, count);
    /* First take each split's time from the segments that ran its code. */
    for (const struct segment *segment = from; segment < from + count; segment++) {
        struct segment rest = *segment;

        split_off(&rest, CATEGORY_GPU_BUSY, period_length(rest.period) - rest.lost_ns, &pieces);
        for (struct split *split = splits; split < splits_end; split++)
            if (split->left_ns && rest.category == split->from && split->code &&
                is_in_code(split->code, &rest))
                split->left_ns -= split_off(&rest, split->category, split->left_ns, &pieces);
        split_off(&rest, rest.category, rest.lost_ns, &pieces);
    }
    /* Then take what is left from any segment, so that the totals are right. */
    vector_for_each (rest, &pieces) {
        for (struct split *split = splits; split < splits_end; split++)
            if (rest->category == split->from)
                split->left_ns -= split_off(rest, split->category, split->left_ns, segments);
        split_off(rest, rest->category, rest->lost_ns, segments);
    }
    vector_deinit(&pieces);
}

/*
 * Splits a step's segments so that they add up to the categories of the summary's copy of the step.
 * Time that GPU work overlapped becomes gpu_busy.
 */
static void split_as_summarised(const struct loop_summary *loop, const struct step *summarised,
                                const struct step_detail *detail, segment_list *segments)
{
    segments->count = 0;
    split_range(loop, summarised->gap.categories_ns, detail->segments.items, detail->gap_segments,
                segments);
    split_range(loop, summarised->categories_ns, detail->segments.items + detail->gap_segments,
                detail->segments.count - detail->gap_segments, segments);
}

static void on_step(void *context, const struct loop *loop, const struct step *found,
                    const struct step_detail *detail)
{
    struct step_reader *reading = context;

    if (!reading->sinks.step || loop->index >= reading->loops.count)
        return;
    struct loop_progress *progress = &reading->loops.items[loop->index];

    if (!progress->summary || progress->steps_done == progress->summary->steps.count)
        return;
    const struct step *step = &progress->summary->steps.items[progress->steps_done];

    if (step->period.start_ns != found->period.start_ns ||
        step->period.end_ns != found->period.end_ns)
        return;
    progress->steps_done++;
    split_as_summarised(progress->summary, step, detail, &reading->segments);
    reading->sinks.step(reading->sinks.context, progress->summary, step, &reading->segments);
}

static void on_record(void *context, const struct record *record)
{
    struct step_reader *reading = context;

    if (record->kind == RECORD_HOST_OP && reading->sinks.host_op)
        reading->sinks.host_op(reading->sinks.context, record);
    if (reading->analysis)
        analysis_push(reading->analysis, record);
}

static struct error *analyse_again(struct step_reader *reading, struct capture_reader *reader)
{
    if (!reading->sinks.step)
        return capture_read(reader, on_record, reading);
    reading->analysis = analysis_create(on_step, reading);
    struct error *error = capture_read(reader, on_record, reading);

    if (!error)
        analysis_finish(reading->analysis);
    analysis_destroy(reading->analysis);
    return error;
}

struct error *read_steps_again(const struct summary *summary, struct capture_reader *reader,
                               struct reader_sinks sinks)
{
    struct step_reader reading = {.sinks = sinks};
    struct error *error;

    vector_for_each (loop, &summary->loops) {
        while (reading.loops.count <= loop->loop->index)
            vector_push(&reading.loops, (struct loop_progress){0});
        reading.loops.items[loop->loop->index].summary = loop;
    }
    if (step_spool_is_complete(&summary->spool))
        error = step_spool_read(&summary->spool, reader, on_step, on_record, &reading);
    else
        error = analyse_again(&reading, reader);
    vector_deinit(&reading.loops);
    vector_deinit(&reading.segments);
    return error;
}
