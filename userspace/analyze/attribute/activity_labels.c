// SPDX-License-Identifier: BSD-2-Clause
/* The rules that choose a segment's activity. find_activity has them in order of priority. */
#include "analyze/attribute/activity_labels.h"

#include "base/text.h"

struct labelling {
    const struct activity_context *context;
    struct activity_state *state;
    struct step_writes writes;
    uint64_t start_ns;  /* the start of the first segment */
    uint64_t forked_ns; /* when the last new worker was forked; 0 if there is none */
    bool has_model_in_gap;

    /* The last stack that was tested for a fetch, and the result. */
    const struct stack *tested_stack;
    enum fetch_evidence evidence;
};

static void count_new_workers(struct labelling *labelling, struct period period)
{
    const struct thread_window *window = labelling->context->window;
    const struct thread_past *past = thread_past_of(window, labelling->context->thread);

    for (size_t i = vector_partition(&past->children, child, (*child)->born_ns < period.start_ns);
         i < past->children.count && past->children.items[i]->born_ns < period.end_ns; i++) {
        if (!is_worker_process(window, past->children.items[i]))
            continue;
        labelling->state->workers_started++;
        /* Workers that evaluation starts count as a cost of evaluation. */
        if (!period_set_overlap(labelling->context->evaluations,
                                (struct period){past->children.items[i]->born_ns,
                                                past->children.items[i]->born_ns + 1}))
            labelling->forked_ns = past->children.items[i]->born_ns;
    }
}

/* Notes whether the loop trains, and whether the model also runs in the gap before the step. */
static void detect_model_work(struct labelling *labelling, const segment_list *segments)
{
    vector_for_each (segment, segments) {
        const struct stack *stack = segment->step_python;
        unsigned activities = (stack ? stack->activities : 0) | ACTIVITY_BIT(segment->marked);

        labelling->state->has_trained |= (activities & TRAINING_ACTIVITIES) != 0;
        /* Look only at the gap's segments. Skip brief ones, which have no sample of their own. */
        if (segment->period.start_ns >= labelling->context->step_start_ns ||
            segment->lost_ns < BRIEF_NS)
            continue;
        labelling->has_model_in_gap |= (activities & MODEL_ACTIVITIES) != 0;
        labelling->state->trains_between_steps |=
            stack_has_activity(stack, ACTIVITY_BACKWARD) &&
            segment->seen_ns >= segments->items[0].period.start_ns &&
            segment->seen_ns < labelling->context->step_start_ns;
    }
}

/*
 * A worker's first batch includes the normal work of any batch. Only the lines that later batches
 * never run count as start-up.
 */
static bool is_worker_startup(const struct labelling *labelling, const struct segment *segment)
{
    const struct activity_context *context = labelling->context;
    size_t workers = labelling->state->workers_started;
    /* The sampler may miss a worker, and needs several later batches to see the lines they run. */
    bool has_later_batches =
        context->steps >
        workers + (recording_is_sampled(context->window->recording) ? workers / 2 : 0);

    /* Ending the old workers and forking the new ones is part of starting them. */
    if (segment->period.start_ns < labelling->forked_ns && segment->is_input &&
        (segment->state <= PATH_RUNNING || segment->state == PATH_PAGE_FAULTS))
        return true;
    if (!segment->is_in_first_batch)
        return false;
    if (!segment->python)
        return true;
    if (!has_later_batches && stack_has_activity(segment->python, ACTIVITY_INPUT))
        return false;
    return !id_set_has(&context->window->worker_lines, frame_line_id(stack_site(segment->python)));
}

static enum activity kind_of_input(const struct labelling *labelling, const struct segment *segment)
{
    if (is_worker_startup(labelling, segment))
        return ACTIVITY_WORKER_STARTUP;
    return stack_activity(segment->python) == ACTIVITY_HANDOFF ? ACTIVITY_HANDOFF : ACTIVITY_INPUT;
}

/* JAX and TensorFlow compute on their own threads, while Python waits to log or save a result. */
static bool is_framework_compute(const struct labelling *labelling, const struct segment *segment)
{
    return segment->is_running && is_framework_thread(segment->thread, labelling->context->thread,
                                                      segment->python != NULL);
}

static enum activity activity_of_frames(const struct labelling *labelling,
                                        const struct segment *segment)
{
    unsigned activities = segment->step_python ? segment->step_python->activities : 0;

    if (is_framework_compute(labelling, segment))
        activities &= ~(ACTIVITY_BIT(ACTIVITY_LOGGING) | ACTIVITY_BIT(ACTIVITY_CHECKPOINT) |
                        ACTIVITY_BIT(ACTIVITY_DEBUG));
    /* A thread that saves in the background delays the loop once its queue is full. */
    if (segment->python && segment->marked != ACTIVITY_INPUT && !segment->python->is_in_worker)
        activities |= segment->python->activities & ACTIVITY_BIT(ACTIVITY_CHECKPOINT);
    if (!labelling->state->has_trained)
        activities &= ~ACTIVITY_BIT(ACTIVITY_EVALUATION);
    /*
     * Ignore communication frames. The segment's state already shows any wait for other ranks, and
     * the rest is only the overhead of the call.
     */
    return main_activity(activities & ~ACTIVITY_BIT(ACTIVITY_COMMUNICATION));
}

static enum fetch_evidence unmarked_fetch(struct labelling *labelling, const struct stack *stack)
{
    if (stack != labelling->tested_stack) {
        labelling->tested_stack = stack;
        labelling->evidence = fetch_evidence_for(stack, labelling->state->anchor);
    }
    /* If marks show the input, ignore weaker evidence: a function's name, or a wait on a queue. */
    if (labelling->context->has_marked_input && stack &&
        (labelling->evidence == FETCHING_BY_NAME || stack->awaits))
        return NOT_FETCHING;
    return labelling->evidence;
}

static bool is_in_evaluation_loop(const struct labelling *labelling, const struct segment *segment)
{
    return labelling->state->has_trained &&
           period_set_overlap(labelling->context->evaluations, segment->period) >
               period_length(segment->period) / 2;
}

/* Guesses the activity of a segment that no mark or library frame explains. */
static enum activity guess_activity(struct labelling *labelling, struct segment *segment)
{
    enum fetch_evidence evidence = unmarked_fetch(labelling, segment->step_python);

    /* JAX is asynchronous, so the loop may wait for an earlier step's work even inside a fetch. */
    if (is_framework_compute(labelling, segment) &&
        starts_with(segment->thread->name ?: "", "tf_XLA"))
        return ACTIVITY_OTHER;
    if (segment->is_input || evidence != NOT_FETCHING) {
        segment->is_guess = !segment->is_input && evidence == FETCHING_BY_NAME;
        segment->is_input = true;
        return kind_of_input(labelling, segment);
    }
    if (segment->is_writing_output)
        return ACTIVITY_LOGGING;
    /* The thread is in a program that the loop starts afresh in each step, such as nvidia-smi. */
    if (segment->thread && segment->thread->leader->has_execed &&
        segment->thread->leader->born_ns > labelling->start_ns &&
        segment->thread->pid != labelling->context->thread->pid)
        return ACTIVITY_CALL_OVERHEAD;
    if (segment->period.start_ns < labelling->context->step_start_ns &&
        !labelling->has_model_in_gap && !labelling->state->trains_between_steps &&
        !is_framework_compute(labelling, segment))
        return ACTIVITY_BETWEEN_STEPS;
    return ACTIVITY_OTHER;
}

static enum activity find_activity(struct labelling *labelling, struct segment *segment)
{
    enum activity from_frames = activity_of_frames(labelling, segment);

    if (is_in_evaluation_loop(labelling, segment) || from_frames == ACTIVITY_EVALUATION)
        return ACTIVITY_EVALUATION;
    /*
     * Compiling and importing make much garbage, so a collection during either counts as compiling
     * or importing.
     */
    if (segment->is_collecting)
        return from_frames == ACTIVITY_COMPILE || from_frames == ACTIVITY_IMPORT ? from_frames
                                                                                 : ACTIVITY_GC;
    if (segment->is_displacing)
        return ACTIVITY_INPUT;
    if (segment->state == PATH_RUNNING && !segment->is_running &&
        stack_activity(segment->python) == ACTIVITY_LOGGING)
        return ACTIVITY_LOGGING; /* a logging thread held the CPU or the GIL */
    if (segment->marked == ACTIVITY_INPUT) {
        if (from_frames == ACTIVITY_CALL_OVERHEAD || from_frames == ACTIVITY_COMPILE)
            return from_frames;
        return kind_of_input(labelling, segment);
    }
    /*
     * Debugging, logging, compiling and the activities listed after them in the enum override
     * writes and marks.
     */
    if (from_frames > ACTIVITY_COMMUNICATION)
        return from_frames;
    enum activity write_kind = write_activity(&labelling->writes, segment);

    if (write_kind)
        return write_kind;
    if (segment->marked)
        return segment->marked;
    if (from_frames == ACTIVITY_INPUT) {
        segment->is_input = true;
        return kind_of_input(labelling, segment);
    }
    /*
     * A segment that is already input stays input, whatever its frames: a wait for a
     * reinforcement-learning environment in another process is like a wait for a loader.
     */
    if (from_frames && from_frames != ACTIVITY_HANDOFF && !segment->is_input)
        return from_frames;
    return guess_activity(labelling, segment);
}

/* Whether a segment with this activity can still count as getting a batch. */
static bool is_kind_of_input(enum activity activity)
{
    return activity == ACTIVITY_INPUT || activity == ACTIVITY_HANDOFF ||
           activity == ACTIVITY_WORKER_STARTUP || activity == ACTIVITY_GC;
}

void label_activities(const struct activity_context *context, struct activity_state *state,
                      segment_list *segments)
{
    struct labelling labelling = {
        .context = context,
        .state = state,
        .start_ns = segments->items[0].period.start_ns,
        .writes = examine_writes(context->window, context->thread, segments, &state->writes),
    };

    count_new_workers(&labelling, (struct period){segments->items[0].period.start_ns,
                                                  vector_last(segments)->period.end_ns});
    detect_model_work(&labelling, segments);
    state->has_trained &= !context->is_evaluation;
    vector_for_each (segment, segments) {
        segment->activity = find_activity(&labelling, segment);
        segment->is_input &= is_kind_of_input(segment->activity);
    }
}
