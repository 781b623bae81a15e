// SPDX-License-Identifier: BSD-2-Clause
/* The analysis is run again, and the segments of the steps that the summary kept become samples. */
#include "analyze/findings/uneven_steps.h"
#include "analyze/flames/flame_batch.h"

struct reading {
    struct flame_batch *batch;
    struct analysis *analysis;
    VECTOR(const struct loop_summary *) loops; /* by index; NULL for one that was discarded */
    VECTOR(size_t) steps_done;                 /* the same */
};

/* The dividing of one segment among the operators that ran meanwhile. */
struct division {
    struct flame_batch *batch;
    struct flame_sample sample;
    uint64_t left_ns;
};

static void add_operator(void *context, uint32_t tid, const struct flame_stack *stack,
                         uint64_t time_ns)
{
    struct division *division = context;
    struct flame_sample sample = division->sample;

    sample.thread = thread_find(&division->batch->summary->model->threads, tid);
    sample.stack = stack;
    sample.time_ns = min_u64(time_ns, division->left_ns);
    division->left_ns -= sample.time_ns;
    flame_batch_add(division->batch, sample);
}

static void add_sample(struct flame_batch *batch, const struct loop *loop, struct period period,
                       struct flame_sample sample)
{
    struct division division = {batch, sample, sample.time_ns};
    const struct thread *thread = sample.thread ?: loop->thread;

    if (!sample.stack && sample.time_ns)
        operator_stacks_visit(&batch->operators, thread->tid,
                              sample.cause == CATEGORY_COMPUTE ? thread->pid : 0, period,
                              add_operator, &division);
    sample.time_ns = division.left_ns;
    flame_batch_add(batch, sample);
}

static void add_segments(struct flame_batch *batch, const struct loop_summary *loop,
                         const struct step *step, const struct step_detail *detail)
{
    segment_list segments = {0};

    split_as_summarised(loop, step, detail, &segments);
    vector_for_each (segment, &segments) {
        struct flame_sample sample = flame_of_segment(batch, segment, step->has_states);

        sample.is_between_steps = segment->period.start_ns < step->period.start_ns;
        add_sample(batch, loop->loop, segment->period, sample);
    }
    vector_deinit(&segments);
}

/* The earliest time that any loop has yet to account for. */
static uint64_t needed_from_ns(const struct reading *reading)
{
    uint64_t from_ns = UINT64_MAX;

    vector_for_each (loop, &reading->batch->summary->loops) {
        size_t done = reading->steps_done.items[loop->loop->index];

        if (done < loop->steps.count)
            from_ns = min_u64(from_ns, loop->steps.items[done].period.start_ns);
    }
    return from_ns;
}

static void on_step(void *context, const struct loop *loop, const struct step *found,
                    const struct step_detail *detail)
{
    struct reading *reading = context;
    struct flame_batch *batch = reading->batch;
    const struct loop_summary *kept =
        loop->index < reading->loops.count ? reading->loops.items[loop->index] : NULL;

    if (!kept || reading->steps_done.items[loop->index] == kept->steps.count)
        return;
    const struct step *step = &kept->steps.items[reading->steps_done.items[loop->index]];

    if (step->period.start_ns != found->period.start_ns ||
        step->period.end_ns != found->period.end_ns)
        return;
    operator_stacks_focus(&batch->operators, step->period);
    add_segments(batch, kept, step, detail);
    flame_batch_flush(batch, kept, step);
    reading->steps_done.items[loop->index]++;
    if (batch->operators.is_prepared)
        operator_stacks_forget_before(&batch->operators, needed_from_ns(reading));
}

static void on_record(void *context, const struct record *record)
{
    struct reading *reading = context;

    operator_stacks_push(&reading->batch->operators, record);
    analysis_push(reading->analysis, record);
}

struct error *read_step_flames(struct flame_batch *batch, struct capture_reader *reader)
{
    struct reading reading = {batch, analysis_create(on_step, &reading)};

    vector_for_each (loop, &batch->summary->loops) {
        while (reading.loops.count <= loop->loop->index) {
            vector_push(&reading.loops, NULL);
            vector_push(&reading.steps_done, 0);
        }
        reading.loops.items[loop->loop->index] = loop;
    }
    struct error *error = capture_read(reader, on_record, &reading);

    if (!error)
        analysis_finish(reading.analysis);
    analysis_destroy(reading.analysis);
    vector_deinit(&reading.loops);
    vector_deinit(&reading.steps_done);
    return error;
}
