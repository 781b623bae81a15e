// SPDX-License-Identifier: BSD-2-Clause
/* Turns a capture into flame samples, either by step or, with no steps, by thread. */
#include "analyze/flames/flames.h"

#include "analyze/attribute/classify.h"
#include "analyze/flames/operator_stacks.h"
#include "analyze/summary/step_reader.h"
#include "base/hash.h"

/* Intervals are classified this much later, so that their ends and nearby stacks have arrived. */
#define CLASSIFY_DELAY_NS (3 * SECOND)
#define STACK_RETENTION_NS SECOND /* how much of the classified past is kept, for its stacks */

const char *const flame_state_names[FLAME_STATES] = {"running", "waiting", "unseen"};

struct batch_key {
    const struct thread *thread;
    const char *resource;
    const struct flame_stack *stack;
    uint16_t cause;
    uint16_t activity;
    uint16_t state;
    uint16_t is_between_steps;
};

struct batch_entry {
    struct batch_key key;
    uint64_t time_ns;
    UT_hash_handle hh;
};

/* Sums the samples that differ only in time_ns, before they go to the sink. */
struct flame_batch {
    const struct summary *summary;
    struct flame_table *table;
    struct operator_stacks operators;
    struct batch_entry *entries;
    flame_sink *sink;
    void *context;
};

/*
 * The sample's thread and resource may belong to a second analysis of the capture, so they are
 * replaced by the summary's thread and the table's string.
 */
static void flame_batch_add(struct flame_batch *batch, struct flame_sample sample)
{
    const struct thread_table *threads = &batch->summary->model->threads;

    if (!sample.time_ns)
        return;
    struct batch_key key = {
        .thread = sample.thread && sample.thread->index < threads->all.count
                      ? threads->all.items[sample.thread->index]
                      : NULL,
        .resource = intern(&batch->table->strings, sample.resource),
        .stack = sample.stack,
        .cause = sample.cause,
        .activity = sample.activity,
        .state = sample.state,
        .is_between_steps = sample.is_between_steps,
    };

    hash_ensure(batch->entries, key)->time_ns += sample.time_ns;
}

/* Sends the samples to the sink with this loop and step, and empties the batch. */
static void flame_batch_flush(struct flame_batch *batch, const struct loop_summary *loop,
                              const struct step *step)
{
    hash_for_each (entry, batch->entries) {
        const struct batch_key *key = &entry->key;
        struct flame_sample sample = {
            .loop = loop,
            .step = step,
            .is_between_steps = key->is_between_steps,
            .cause = key->cause,
            .state = key->state,
            .thread = key->thread,
            .resource = key->resource,
            .stack = key->stack,
            .time_ns = entry->time_ns,
            .activity = key->activity,
        };

        batch->sink(batch->context, &sample);
    }
    hash_destroy(batch->entries, free);
}

static enum flame_state state_of(const struct segment *segment, bool has_states)
{
    if (segment->category == CATEGORY_GPU_BUSY)
        return FLAME_WAITING;
    /* An import has no thread states. Only its operators and launches show work on a CPU. */
    if (segment->is_running || segment->category == CATEGORY_COMPUTE ||
        segment->category == CATEGORY_LAUNCH_BOUND)
        return FLAME_RUNNING;
    if (segment->category == CATEGORY_UNKNOWN && !(has_states && segment->thread))
        return FLAME_UNSEEN;
    return FLAME_WAITING;
}

static enum activity activity_of(const struct segment *segment)
{
    if (segment->is_input)
        return ACTIVITY_INPUT;
    return segment->category == CATEGORY_EVALUATION ? ACTIVITY_EVALUATION : segment->activity;
}

static struct flame_sample flame_of_segment(struct flame_batch *batch,
                                            const struct segment *segment, bool has_states)
{
    return (struct flame_sample){
        .cause = segment->category,
        .activity = activity_of(segment),
        .state = state_of(segment, has_states),
        .thread = segment->thread,
        .resource = segment->resource,
        .stack = flame_join(batch->table, segment->python ?: segment->awaited_in, segment->native),
        .time_ns = segment->lost_ns,
    };
}

/* The state of splitting one segment among the operators that ran during it. */
struct segment_split {
    struct flame_batch *batch;
    struct flame_sample sample;
    uint64_t left_ns; /* the sample's time that no operator has taken */
};

static void add_step_operator(void *context, uint32_t tid, const struct flame_stack *stack,
                              uint64_t time_ns)
{
    struct segment_split *split = context;
    struct flame_sample sample = split->sample;

    sample.thread = thread_find(&split->batch->summary->model->threads, tid);
    sample.stack = stack;
    sample.time_ns = min_u64(time_ns, split->left_ns);
    split->left_ns -= sample.time_ns;
    flame_batch_add(split->batch, sample);
}

static void add_sample(struct flame_batch *batch, const struct loop *loop, struct period period,
                       struct flame_sample sample)
{
    struct segment_split split = {.batch = batch, .sample = sample, .left_ns = sample.time_ns};
    const struct thread *thread = sample.thread ?: loop->thread;

    if (!sample.stack && sample.time_ns)
        operator_stacks_visit(&batch->operators, thread->tid,
                              sample.cause == CATEGORY_COMPUTE ? thread->pid : 0, period,
                              add_step_operator, &split);
    sample.time_ns = split.left_ns;
    flame_batch_add(batch, sample);
}

struct step_reading {
    struct flame_batch *batch;
    size_t *steps_done; /* for each of the summary's loops */
};

/* The earliest time that any loop has yet to account for. */
static uint64_t needed_from_ns(const struct step_reading *reading)
{
    const loop_list *loops = &reading->batch->summary->loops;
    uint64_t from_ns = UINT64_MAX;

    vector_for_each (loop, loops) {
        size_t done = reading->steps_done[loop - loops->items];

        if (done < loop->steps.count)
            from_ns = min_u64(from_ns, loop->steps.items[done].period.start_ns);
    }
    return from_ns;
}

static void on_step(void *context, const struct loop_summary *loop, const struct step *step,
                    const segment_list *segments)
{
    struct step_reading *reading = context;
    struct flame_batch *batch = reading->batch;

    operator_stacks_focus(&batch->operators, step->period);
    vector_for_each (segment, segments) {
        struct flame_sample sample = flame_of_segment(batch, segment, step->has_states);

        sample.is_between_steps = segment->period.start_ns < step->period.start_ns;
        add_sample(batch, loop->loop, segment->period, sample);
    }
    flame_batch_flush(batch, loop, step);
    reading->steps_done[loop - batch->summary->loops.items]++;
    if (batch->operators.is_prepared)
        operator_stacks_forget_before(&batch->operators, needed_from_ns(reading));
}

static void on_host_op(void *context, const struct record *record)
{
    struct step_reading *reading = context;

    operator_stacks_push(&reading->batch->operators, record);
}

static struct error *read_step_flames(struct flame_batch *batch, struct capture_reader *reader)
{
    AUTO_FREE size_t *steps_done = allocate(batch->summary->loops.count, sizeof(*steps_done));
    struct step_reading reading = {.batch = batch, .steps_done = steps_done};
    struct reader_sinks sinks = {.step = on_step, .host_op = on_host_op, .context = &reading};

    return read_steps_again(batch->summary, reader, sinks);
}

struct thread_flame_state {
    uint64_t done_ns;    /* the thread's time before this has been turned into samples */
    uint64_t running_ns; /* in the samples so far */
    uint64_t waiting_ns;
    /* The latest TRIGGER_ASLEEP stack. A wait that never ends has no other stack. */
    struct stack_sample asleep;
};

struct thread_reading {
    struct flame_batch *batch;
    struct model model;
    struct thread_window window;
    VECTOR(struct thread_flame_state) states; /* indexed by thread->index */
    uint64_t classified_ns;                   /* when classify_until was last called */
    uint64_t operators_done_ns;
};

static struct thread_flame_state *flame_state_of(struct thread_reading *reading,
                                                 const struct thread *thread)
{
    while (reading->states.count <= thread->index)
        vector_push(&reading->states, (struct thread_flame_state){0});
    return &reading->states.items[thread->index];
}

/* Without a loop, garbage collection is the only activity that changes the category. */
static enum category category_of_segment(const struct segment *segment)
{
    if (segment->is_displacing)
        return CATEGORY_CPU_CONTENTION;
    return host_category_of(segment->state, segment->is_collecting ? ACTIVITY_GC : ACTIVITY_OTHER);
}

static void add_interval(struct thread_reading *reading, const struct thread_past *past,
                         const struct past_interval *interval, uint64_t until_ns)
{
    struct thread_flame_state *state = flame_state_of(reading, past->thread);
    struct path_context context = {.window = &reading->window, .thread = past->thread};
    struct path_position position = {
        .context = &context,
        .thread = past->thread,
        .past = past,
        .interval = interval,
        .period = interval->period,
    };
    static const struct stack_sample no_stack;
    bool is_running = interval->state == STATE_RUNNING;

    /*
     * A wait is classified only once it has ended. A running interval is classified piece by piece,
     * before the window discards its stack samples.
     */
    if (!is_running && interval->period.end_ns > until_ns)
        return;
    position.period = period_clip(position.period,
                                  (struct period){.start_ns = state->done_ns, .end_ns = until_ns});
    state->done_ns = max_u64(state->done_ns, position.period.end_ns);
    if (is_running)
        state->running_ns += period_length(position.period);
    else
        state->waiting_ns += period_length(position.period);
    while (period_length(position.period)) {
        const struct thread *awaited;
        struct segment segment = classify_interval(&position, &awaited);
        /* The segment of a wait for the GIL or for a CPU may have another thread's stack. */
        const struct stack_sample *own_stack = segment.is_displacing ? &no_stack : NULL;

        if (interval->state == STATE_BLOCKED && interval->kind == WAIT_GIL)
            own_stack = sample_near(past, interval->period.start_ns) ?: &no_stack;
        else if (interval->state == STATE_BLOCKED && !sample_of_wait(past, interval) &&
                 period_overlap(state->asleep.period, interval->period))
            own_stack = &state->asleep;
        struct flame_sample sample = {
            .cause = category_of_segment(&segment),
            .state = is_running ? FLAME_RUNNING : FLAME_WAITING,
            .thread = past->thread,
            .resource = segment.resource,
            .stack =
                flame_join(reading->batch->table, own_stack ? own_stack->python : segment.python,
                           own_stack ? own_stack->native : segment.native),
            .time_ns = period_length(segment.period),
        };

        flame_batch_add(reading->batch, sample);
        position.period.end_ns = segment.period.start_ns;
    }
}

static void add_thread_operator(void *context, uint32_t tid, const struct flame_stack *stack,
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

static void classify_until(struct thread_reading *reading, uint64_t time_ns)
{
    struct operator_stacks *operators = &reading->batch->operators;

    vector_for_each (past, &reading->window.with_past)
        vector_for_each (interval, &(*past)->intervals)
            if (interval->period.start_ns < time_ns)
                add_interval(reading, *past, interval, time_ns);
    thread_window_forget_before(&reading->window, sub_sat(time_ns, STACK_RETENTION_NS), time_ns);
    if (time_ns > reading->operators_done_ns) {
        operator_stacks_focus(
            operators, (struct period){.start_ns = reading->operators_done_ns, .end_ns = time_ns});
        operator_stacks_visit_all(operators, add_thread_operator, reading->batch);
        operator_stacks_forget_before(operators, time_ns);
        reading->operators_done_ns = time_ns;
    }
}

static void on_interval(void *context, const struct thread *thread, const struct interval *interval)
{
    thread_window_add_interval(&((struct thread_reading *)context)->window, thread, interval);
}

static void on_syscall(void *context, const struct thread *thread, const struct record *record)
{
    thread_window_add_syscall(&((struct thread_reading *)context)->window, thread, record);
}

static void on_stack(void *context, const struct thread *thread, const struct record *record)
{
    struct thread_reading *reading = context;
    const struct stack *python = thread_window_add_stack(&reading->window, thread, record).python;

    if (record->stack.trigger == TRIGGER_ASLEEP)
        flame_state_of(reading, thread)->asleep = (struct stack_sample){
            .period = {.start_ns = sub_sat(record->time_ns, max_u64(record->stack.duration_ns, 1)),
                       .end_ns = record->time_ns},
            .python = python,
            .native = stack_parse(&reading->window.stacks, record->stack.native),
        };
}

static void on_record(void *context, const struct record *record)
{
    struct thread_reading *reading = context;

    operator_stacks_push(&reading->batch->operators, record);
    model_push(&reading->model, record);
    uint64_t now_ns = model_now_ns(&reading->model);
    bool is_full = thread_window_is_full(&reading->window);

    if (now_ns - reading->classified_ns < SECOND && !is_full)
        return;
    reading->classified_ns = now_ns;
    classify_until(reading, is_full ? now_ns : sub_sat(now_ns, CLASSIFY_DELAY_NS));
}

/*
 * Adds the time that has no intervals, because they were lost or the level left them out. The
 * kernel's per-thread sums still include that time.
 */
static void add_unrecorded_time(struct thread_reading *reading, const struct thread *thread)
{
    const struct thread_flame_state *state = flame_state_of(reading, thread);
    struct flame_sample rest = {
        .cause = CATEGORY_UNKNOWN, .state = FLAME_RUNNING, .thread = thread};

    rest.time_ns = sub_sat(thread->state_ns[STATE_RUNNING], state->running_ns);
    flame_batch_add(reading->batch, rest);
    rest.state = FLAME_WAITING;
    rest.time_ns = sub_sat(thread->state_ns[STATE_RUNNABLE] + thread->state_ns[STATE_BLOCKED],
                           state->waiting_ns);
    flame_batch_add(reading->batch, rest);
}

/* With no steps there is no critical path, so each interval of each thread is classified alone. */
static struct error *read_thread_flames(struct flame_batch *batch, struct capture_reader *reader)
{
    struct thread_reading reading = {.batch = batch,
                                     .window.recording = &reading.model.recording,
                                     .window.threads = &reading.model.threads};

    model_init(&reading.model, &(struct observer){.context = &reading,
                                                  .interval = on_interval,
                                                  .syscall = on_syscall,
                                                  .stack = on_stack});
    struct error *error = capture_read(reader, on_record, &reading);

    if (!error) {
        model_finish(&reading.model);
        classify_until(&reading, UINT64_MAX);
        vector_for_each (thread, &reading.model.threads.all)
            add_unrecorded_time(&reading, *thread);
        flame_batch_flush(batch, NULL, NULL);
    }
    thread_window_deinit(&reading.window);
    model_deinit(&reading.model);
    vector_deinit(&reading.states);
    return error;
}

struct error *flames_read(const struct summary *summary, struct capture_reader *reader,
                          struct flame_table *table, flame_sink *sink, void *context)
{
    struct flame_batch batch = {
        .summary = summary,
        .table = table,
        .operators.table = table,
        .sink = sink,
        .context = context,
    };
    struct error *error = NULL;

    if (summary->model->recording.settings.imported_from)
        error = operator_stacks_prepare(&batch.operators, summary, reader);
    if (!error && summary->loops.count)
        error = read_step_flames(&batch, reader);
    else if (!error)
        error = read_thread_flames(&batch, reader);
    hash_destroy(batch.entries, free);
    operator_stacks_deinit(&batch.operators);
    flame_forget_joins(table);
    return error;
}
