// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/torch_steps.h"

#include "base/text.h"

/* After this many with no fetch between them, the loop is evidently fed some other way. */
#define FETCHLESS_OPTIMIZER_STEPS 16
#define FETCHLESS_BACKWARDS 1024
/* The most by which we expect an evaluation batch to beat a training batch's forward pass. */
#define EVALUATION_SPEEDUP 20

bool is_dataloader_fetch(const char *span_name)
{
    return starts_with(span_name, "enumerate(DataLoader)#");
}

void torch_steps_init(struct torch_steps *finder, struct loop_table *loops,
                      const struct thread *thread, struct period_set *inputs)
{
    *finder = (struct torch_steps){
        .loops = loops,
        .thread = thread,
        .inputs = inputs,
        .iterator_ns = NEVER,
        .start_ns = NEVER,
    };
}

void torch_steps_deinit(struct torch_steps *finder)
{
    free(finder->fetch_starts_ns);
    vector_deinit(&finder->optimizer_ends_ns);
    vector_deinit(&finder->backwards_ns);
}

/* Call after every change, so that the records of the open step are kept. */
static void publish_needs(struct torch_steps *finder)
{
    if (!finder->state)
        finder->state =
            loop_create(finder->loops, finder->thread, METHOD_TORCH_BACKWARD, finder->inputs);
    finder->state->open_ns = min_u64(min_u64(finder->start_ns, finder->iterator_ns),
                                     finder->run.fetches ? finder->run.training_ns : NEVER);
}

static void open_step(struct torch_steps *finder, uint64_t start_ns, bool has_fetch)
{
    finder->start_ns = start_ns;
    finder->has_fetch = has_fetch;
}

static void close_step(struct torch_steps *finder, enum step_method method, uint64_t end_ns)
{
    struct loop_state *state = finder->state;
    struct found_step step = {
        loop_next_number(state), {finder->start_ns, end_ns}, finder->has_fetch};

    if (finder->has_fetch)
        method = METHOD_TORCH_FETCH;
    if (method < state->loop.method)
        state->loop.method = method;
    loop_add_step(finder->loops, state, step, min_u64(finder->last_backward_ns, end_ns));
}

static void cut_at_optimizer_steps(struct torch_steps *finder)
{
    vector_for_each (end_ns, &finder->optimizer_ends_ns) {
        close_step(finder, METHOD_TORCH_OPTIMIZER, *end_ns);
        open_step(finder, *end_ns, false);
    }
    finder->optimizer_ends_ns.count = 0;
    finder->last_backward_ns = 0;
    finder->is_fetchless = true;
}

/* Each step runs from one backward to the next, so the last one stays open. */
static void cut_at_backwards(struct torch_steps *finder)
{
    for (size_t i = 1; i < finder->backwards_ns.count; i++) {
        finder->last_backward_ns = finder->backwards_ns.items[i - 1];
        close_step(finder, METHOD_TORCH_BACKWARD, finder->backwards_ns.items[i]);
        open_step(finder, finder->backwards_ns.items[i], false);
    }
    finder->last_backward_ns = *vector_last(&finder->backwards_ns);
    vector_remove(&finder->backwards_ns, 0, finder->backwards_ns.count - 1);
}

/*
 * The marks do not say which loader a fetch is from, so evaluation is told by its shape: many
 * fetches and no backward. An epoch's end adds only the fetch that raises, and one of look-ahead.
 */
static bool pass_was_evaluation(const struct fetch_run *run)
{
    return run->pass_fetches >= (run->pass_has_iterator ? 2 : 3);
}

static void begin_fetch(struct torch_steps *finder, uint64_t time_ns)
{
    struct fetch_run *run = &finder->run;
    bool has_new_iterator = finder->iterator_ns != NEVER;
    uint64_t start_ns = has_new_iterator ? finder->iterator_ns : time_ns;

    if (!run->fetches) {
        *run = (struct fetch_run){.start_ns = start_ns,
                                  .training_ns = start_ns,
                                  .starts_with_iterator = has_new_iterator};
    } else if (has_new_iterator && pass_was_evaluation(run)) {
        run->training_ns = start_ns;
        run->training_fetches = 0;
    }
    if (has_new_iterator) {
        run->pass_has_iterator = true;
        run->pass_fetches = run->pass_work_ns = 0;
    } else if (run->pass_fetches) {
        run->pass_work_ns += excess(time_ns, run->last_end_ns);
    }
    if (!finder->fetch_starts_ns)
        finder->fetch_starts_ns = allocate(REMEMBERED_FETCHES, sizeof(uint64_t));
    finder->fetch_starts_ns[run->fetches++ % REMEMBERED_FETCHES] = start_ns;
    run->pass_fetches++;
    run->training_fetches++;
    finder->fetch_start_ns = start_ns;
    finder->iterator_ns = NEVER;
}

/* Evaluation in mid-epoch runs straight into the next step's fetches: keep the usual number. */
static void trim_evaluation(struct torch_steps *finder, uint64_t backward_ns)
{
    struct fetch_run *run = &finder->run;
    size_t usual = recent_median(&finder->fetches_per_step);

    if (!run->pass_has_iterator || !usual || usual > REMEMBERED_FETCHES ||
        run->pass_fetches <= usual + 1)
        return;
    /* A shuffle buffer being refilled is many fetches too, but no model runs between them. */
    uint64_t forward_ns = excess(backward_ns, run->last_end_ns);
    if (run->pass_work_ns / (run->pass_fetches - usual) < forward_ns / EVALUATION_SPEEDUP)
        return;
    run->training_ns = finder->fetch_starts_ns[(run->fetches - usual) % REMEMBERED_FETCHES];
    run->training_fetches = usual;
}

static void end_fetch_run(struct torch_steps *finder, uint64_t backward_ns)
{
    struct fetch_run *run = &finder->run;
    bool was_only_evaluation = finder->is_fetchless && pass_was_evaluation(run);

    trim_evaluation(finder, backward_ns);
    if (finder->has_fetch)
        close_step(finder, METHOD_TORCH_FETCH, run->start_ns);
    if (was_only_evaluation) {
        open_step(finder, run->last_end_ns, false);
    } else {
        open_step(finder, run->training_ns, true);
        recent_add(&finder->fetches_per_step, run->training_fetches);
        finder->is_fetchless = false;
    }
    finder->optimizer_ends_ns.count = 0;
    finder->backwards_ns.count = 0;
    run->fetches = 0;
}

static void note_backward(struct torch_steps *finder, uint64_t time_ns)
{
    if (finder->run.fetches)
        end_fetch_run(finder, time_ns);
    else if (finder->start_ns == NEVER)
        open_step(finder, time_ns, false);
    finder->last_backward_ns = time_ns;
    finder->iterator_ns = NEVER; /* it was only a random number */
    vector_push(&finder->backwards_ns, time_ns);
    if (finder->backwards_ns.count == FETCHLESS_BACKWARDS) {
        finder->optimizer_ends_ns.count = 0;
        cut_at_backwards(finder);
    }
}

void torch_steps_mark(struct torch_steps *finder, const struct record *record)
{
    publish_needs(finder);
    /* Inside a fetch, both are the dataset's own business. */
    if (finder->fetch_serial)
        return;
    if (record->mark.kind == MARK_BACKWARD)
        note_backward(finder, record->time_ns);
    else if (record->mark.kind == MARK_NEW_ITERATOR)
        finder->iterator_ns = min_u64(finder->iterator_ns, record->time_ns);
    publish_needs(finder);
}

void torch_steps_span_begin(struct torch_steps *finder, const struct span *span)
{
    if (is_dataloader_fetch(span->name) && !finder->fetch_serial) {
        finder->fetch_serial = span->serial;
        begin_fetch(finder, span->period.start_ns);
    } else if (starts_with(span->name, "Optimizer.")) {
        if (starts_with(span->name, "Optimizer.step#") && !finder->optimizer_serial)
            finder->optimizer_serial = span->serial;
        if (finder->start_ns == NEVER)
            open_step(finder, span->period.start_ns, false);
    } else {
        return;
    }
    publish_needs(finder);
}

static void end_optimizer_step(struct torch_steps *finder, uint64_t time_ns)
{
    finder->iterator_ns = NEVER;
    if (finder->backwards_ns.count)
        vector_push(&finder->optimizer_ends_ns, time_ns);
    else if (finder->optimizer_ends_ns.count) /* a second optimiser, for the same backward */
        *vector_last(&finder->optimizer_ends_ns) = time_ns;
    finder->backwards_ns.count = 0;
    if (finder->optimizer_ends_ns.count >= (finder->is_fetchless ? 1 : FETCHLESS_OPTIMIZER_STEPS))
        cut_at_optimizer_steps(finder);
    publish_needs(finder);
}

void torch_steps_span_end(struct torch_steps *finder, const struct span *span)
{
    if (span->serial == finder->fetch_serial) {
        finder->fetch_serial = 0;
        finder->run.last_end_ns = span->is_cut ? span->period.start_ns : span->period.end_ns;
        period_set_add(finder->inputs,
                       (struct period){finder->fetch_start_ns, finder->run.last_end_ns});
    } else if (span->serial == finder->optimizer_serial) {
        finder->optimizer_serial = 0;
        if (!span->is_cut)
            end_optimizer_step(finder, span->period.end_ns);
    }
}

void torch_steps_finish(struct torch_steps *finder, bool has_ended, uint64_t latest_ns)
{
    const struct fetch_run *run = &finder->run;

    if (!finder->state || finder->start_ns == NEVER)
        return;
    if (!finder->has_fetch && (finder->optimizer_ends_ns.count || finder->is_fetchless))
        cut_at_optimizer_steps(finder);
    else if (!finder->has_fetch && finder->backwards_ns.count)
        cut_at_backwards(finder);

    /* A fetch from the same iterator asked for the next batch. One from a new one is a new task. */
    if (finder->has_fetch && run->fetches && !run->starts_with_iterator)
        close_step(finder, METHOD_TORCH_FETCH, run->start_ns);
    else if (finder->optimizer_ends_ns.count && !finder->backwards_ns.count)
        close_step(finder, METHOD_TORCH_FETCH, *vector_last(&finder->optimizer_ends_ns));
    else if (finder->last_backward_ns && (has_ended || run->fetches))
        close_step(finder, METHOD_TORCH_BACKWARD,
                   loop_typical_end(finder->state, finder->last_backward_ns,
                                    run->fetches ? run->start_ns : latest_ns));
    finder->start_ns = finder->state->open_ns = NEVER;
}
