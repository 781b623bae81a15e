// SPDX-License-Identifier: BSD-2-Clause
/* With no steps there is no critical path, so each interval of each thread is classified on its
 * own. */
#include "analyze/flames/flame_batch.h"

#include "analyze/attribute/classify.h"

#define SETTLED_NS (3 * SECOND) /* by then an interval's end and the stacks near it have come */
#define CONTEXT_NS SECOND       /* of what is done, kept for its stacks */

struct thread_notes {
    uint64_t done_ns;
    uint64_t running_ns; /* in the samples so far */
    uint64_t waiting_ns;
    struct stack_sample asleep; /* the latest from outside, which is all that an endless wait has */
};

struct reading {
    struct flame_batch *batch;
    struct model model;
    struct history history;
    VECTOR(struct thread_notes) notes; /* by index */
    uint64_t classified_ns;
    uint64_t operators_done_ns;
};

static struct thread_notes *notes_of(struct reading *reading, const struct thread *thread)
{
    while (reading->notes.count <= thread->index)
        vector_push(&reading->notes, (struct thread_notes){0});
    return &reading->notes.items[thread->index];
}

/* With no loop, only a garbage collection has an activity that is a cause. */
static enum category category_of_segment(const struct segment *segment)
{
    if (segment->is_displacing)
        return CATEGORY_CPU_CONTENTION;
    return host_category_of(segment->state, segment->is_collecting ? ACTIVITY_GC : ACTIVITY_OTHER);
}

static void add_interval(struct reading *reading, const struct thread_history *past,
                         const struct past_interval *interval, uint64_t until_ns)
{
    struct thread_notes *notes = notes_of(reading, past->thread);
    struct path_context context = {.history = &reading->history, .thread = past->thread};
    struct path_place place = {&context, past->thread, past, interval, interval->period};
    static const struct stack_sample nothing;
    bool is_running = interval->state == STATE_RUNNING;

    /* Only its end says what a wait was for, but a long run must not outlast its samples. */
    if (!is_running && interval->period.end_ns > until_ns)
        return;
    place.period = period_clip(place.period, (struct period){notes->done_ns, until_ns});
    notes->done_ns = max_u64(notes->done_ns, place.period.end_ns);
    *(is_running ? &notes->running_ns : &notes->waiting_ns) += period_length(place.period);
    while (period_length(place.period)) {
        const struct thread *awaited;
        struct segment segment = classify_interval(&place, &awaited);
        /* The segment of a wait for the GIL or for a CPU may have another thread's stack. */
        const struct stack_sample *own = segment.is_displacing ? &nothing : NULL;

        if (interval->state == STATE_BLOCKED && interval->kind == WAIT_GIL)
            own = sample_near(past, interval->period.start_ns) ?: &nothing;
        else if (interval->state == STATE_BLOCKED && !sample_of_wait(past, interval) &&
                 period_overlap(notes->asleep.period, interval->period))
            own = &notes->asleep;
        struct flame_sample sample = {
            .cause = category_of_segment(&segment),
            .state = is_running ? FLAME_RUNNING : FLAME_WAITING,
            .thread = past->thread,
            .resource = segment.resource,
            .stack = flame_join(reading->batch->table, own ? own->python : segment.python,
                                own ? own->native : segment.native),
            .time_ns = period_length(segment.period),
        };

        flame_batch_add(reading->batch, sample);
        place.period.end_ns = segment.period.start_ns;
    }
}

static void add_operator(void *context, uint32_t tid, const struct flame_stack *stack,
                         uint64_t time_ns)
{
    struct flame_batch *batch = context;

    flame_batch_add(batch, (struct flame_sample){
                               .cause = CATEGORY_UNKNOWN,
                               .state = FLAME_UNSEEN,
                               .thread = thread_find(&batch->summary->model->threads, tid),
                               .stack = stack,
                               .time_ns = time_ns,
                           });
}

static void classify_until(struct reading *reading, uint64_t time_ns)
{
    struct operator_stacks *operators = &reading->batch->operators;

    vector_for_each (past, &reading->history.with_past)
        vector_for_each (interval, &(*past)->intervals)
            if (interval->period.start_ns < time_ns)
                add_interval(reading, *past, interval, time_ns);
    history_forget_before(&reading->history, sub_sat(time_ns, CONTEXT_NS), time_ns);
    if (time_ns > reading->operators_done_ns) {
        operator_stacks_focus(operators, (struct period){reading->operators_done_ns, time_ns});
        operator_stacks_visit_all(operators, add_operator, reading->batch);
        operator_stacks_forget_before(operators, time_ns);
        reading->operators_done_ns = time_ns;
    }
}

static void on_interval(void *context, const struct thread *thread, const struct interval *interval)
{
    history_add_interval(&((struct reading *)context)->history, thread, interval);
}

static void on_syscall(void *context, const struct thread *thread, const struct record *record)
{
    history_add_syscall(&((struct reading *)context)->history, thread, record);
}

static void on_stack(void *context, const struct thread *thread, const struct record *record)
{
    struct reading *reading = context;
    const struct stack *python = history_add_stack(&reading->history, thread, record).python;

    if (record->stack.trigger == TRIGGER_ASLEEP)
        notes_of(reading, thread)->asleep = (struct stack_sample){
            {sub_sat(record->time_ns, max_u64(record->stack.duration_ns, 1)), record->time_ns},
            python,
            stack_parse(&reading->history.stacks, record->stack.native),
        };
}

static void on_record(void *context, const struct record *record)
{
    struct reading *reading = context;

    operator_stacks_push(&reading->batch->operators, record);
    model_push(&reading->model, record);
    uint64_t now_ns = model_now_ns(&reading->model);
    bool is_full = history_is_full(&reading->history);

    if (now_ns - reading->classified_ns < SECOND && !is_full)
        return;
    reading->classified_ns = now_ns;
    classify_until(reading, is_full ? now_ns : sub_sat(now_ns, SETTLED_NS));
}

/* The kernel's sums hold what was lost, and what the level of the recording left out. */
static void add_the_rest(struct reading *reading, const struct thread *thread)
{
    const struct thread_notes *notes = notes_of(reading, thread);
    struct flame_sample rest = {
        .cause = CATEGORY_UNKNOWN, .state = FLAME_RUNNING, .thread = thread};

    rest.time_ns = sub_sat(thread->state_ns[STATE_RUNNING], notes->running_ns);
    flame_batch_add(reading->batch, rest);
    rest.state = FLAME_WAITING;
    rest.time_ns = sub_sat(thread->state_ns[STATE_RUNNABLE] + thread->state_ns[STATE_BLOCKED],
                           notes->waiting_ns);
    flame_batch_add(reading->batch, rest);
}

struct error *read_thread_flames(struct flame_batch *batch, struct capture_reader *reader)
{
    struct reading reading = {batch, .history.threads = &reading.model.threads};

    model_init(&reading.model, &(struct observer){.context = &reading,
                                                  .interval = on_interval,
                                                  .syscall = on_syscall,
                                                  .stack = on_stack});
    struct error *error = capture_read(reader, on_record, &reading);

    if (!error) {
        model_finish(&reading.model);
        classify_until(&reading, UINT64_MAX);
        vector_for_each (thread, &reading.model.threads.all)
            add_the_rest(&reading, *thread);
        flame_batch_flush(batch, NULL, NULL);
    }
    history_deinit(&reading.history);
    model_deinit(&reading.model);
    vector_deinit(&reading.notes);
    return error;
}
