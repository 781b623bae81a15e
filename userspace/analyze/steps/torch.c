// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds one thread's PyTorch steps. A fetch run is a series of DataLoader fetches with no backward
 * pass between them. If a backward pass follows the fetch run, a step begins at the run's first
 * training fetch. Counting fetches or optimiser steps instead would go wrong with gradient
 * accumulation, zipped loaders, GANs and the fetch that ends an epoch. docs/reference/steps.md has
 * the other rules.
 */
#include "analyze/steps/step_source.h"
#include "analyze/steps/torch_fetches.h"

#include "base/text.h"

/*
 * After this many optimiser steps or backward passes with no fetch between them, assume that the
 * loop gets its data without a DataLoader.
 */
#define FETCHLESS_OPTIMIZER_STEPS 16
#define FETCHLESS_BACKWARDS 1024
#define MAX_RUN_FETCHES 4096

struct torch_steps {
    struct loop_table *loops;
    const struct thread *thread;
    struct thread_marks *marks;
    struct loop_state *state;
    struct loop_state *evaluation; /* NULL until the first evaluation step */

    uint64_t new_iterator_ns;  /* when an iterator with no fetch yet was created; or NEVER */
    uint64_t fetch_serial;     /* the span serial of the outermost fetch in progress, or 0 */
    uint64_t optimizer_serial; /* likewise for optimiser steps */
    struct fetch_run run;

    /* The step in progress. */
    uint64_t start_ns; /* NEVER if there is none */
    bool has_fetch;
    uint64_t last_backward_ns; /* 0 until the step has had a backward pass */
    /* Where to split the step if it turns out that fetches do not mark the steps. */
    VECTOR(uint64_t) optimizer_ends_ns;
    VECTOR(uint64_t) backwards_ns;
    bool is_fetchless;              /* steps are being split at optimiser steps */
    int64_t primary_optimizer;      /* if optimisers take turns, the one whose steps are counted */
    unsigned other_optimizer_steps; /* other optimisers' steps since primary_optimizer's last */
    bool has_trained;               /* the thread has stored gradients, or stepped an optimiser */
    /* Events that may yet count as a backward pass. Each is 0 if none is pending. */
    uint64_t pending_gradient_ns; /* a pass that only returned gradients */
    uint64_t pending_graph_ns;    /* a launch of a CUDA graph */
    /* A backward pass has followed a graph launch, so the graphs are not whole steps. */
    bool has_partial_graphs;
};

static void torch_steps_init(void *self, const struct finder_context *context)
{
    *(struct torch_steps *)self = (struct torch_steps){
        .loops = context->loops,
        .thread = context->thread,
        .marks = context->marks,
        .new_iterator_ns = NEVER,
        .start_ns = NEVER,
    };
}

static void torch_steps_deinit(void *self)
{
    struct torch_steps *finder = self;

    fetch_run_deinit(&finder->run);
    vector_deinit(&finder->optimizer_ends_ns);
    vector_deinit(&finder->backwards_ns);
}

static uint64_t run_start_ns(const struct torch_steps *finder)
{
    return finder->run.fetches.count ? finder->run.fetches.items[0].period.start_ns : NEVER;
}

/*
 * Creates the loop if necessary, and sets the start of its step in progress so that the analysis
 * keeps that step's records. Call this after every change to the finder.
 */
static void update_loop_state(struct torch_steps *finder)
{
    if (!finder->state)
        finder->state = loop_create(finder->loops, finder->thread, METHOD_TORCH_BACKWARD,
                                    &finder->marks->inputs);
    /* A loader's workers emit marks too, but never run a step. */
    finder->state->is_unconfirmed = !finder->last_backward_ns;
    finder->state->open_ns =
        min_u64(min_u64(finder->start_ns, finder->new_iterator_ns), run_start_ns(finder));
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
        .number = loop_next_number(state),
        .period = {.start_ns = finder->start_ns, .end_ns = end_ns},
        .may_have_input = finder->has_fetch,
    };

    if (finder->has_fetch)
        method = METHOD_TORCH_FETCH;
    /* The loop reports the most trusted method that found any of its steps. */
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

/* Each step runs from one backward pass to the next, so the last step stays in progress. */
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

static void add_evaluation_step(struct torch_steps *finder, const struct fetch *fetch,
                                uint64_t next_ns, bool is_last)
{
    if (!finder->evaluation) {
        finder->evaluation = loop_create(finder->loops, finder->thread, METHOD_TORCH_EVALUATION,
                                         &finder->marks->inputs);
        finder->evaluation->loop.is_evaluation = true;
    }
    struct loop_state *state = finder->evaluation;
    uint64_t end_ns = is_last ? loop_typical_end(state, fetch->period.end_ns, next_ns) : next_ns;
    struct found_step step = {
        .number = loop_next_number(state),
        .period = {.start_ns = fetch->period.start_ns, .end_ns = end_ns},
        .may_have_input = true,
    };

    loop_add_step(finder->loops, state, step, fetch->period.end_ns);
    period_set_add(&finder->marks->evaluations, step.period);
}

/*
 * Records the fetch run's evaluation periods, and adds a step for each evaluation batch. Without
 * Python frames no steps are added, because a batch looks the same as the fetch that raises
 * StopIteration.
 */
static void add_evaluation_steps(struct torch_steps *finder, uint64_t latest_ns)
{
    bool knows_iterators = fetch_run_knows_iterators(&finder->run);

    vector_for_each (fetch, &finder->run.fetches) {
        const struct fetch *next = fetch == vector_last(&finder->run.fetches) ? NULL : fetch + 1;

        if (!fetch->is_evaluation)
            continue;
        bool is_next_evaluation = next && next->is_evaluation;
        struct period period = fetch->period;

        if (is_next_evaluation)
            period.end_ns = next->period.start_ns;
        period_set_add(&finder->marks->evaluations, period);
        if (knows_iterators && !fetch->has_raised)
            add_evaluation_step(finder, fetch, next ? next->period.start_ns : latest_ns,
                                !is_next_evaluation || next->has_new_iterator);
    }
}

/*
 * `backward_ns` is NEVER if the fetch run is ended because it grew too long without a backward
 * pass.
 */
static void end_fetch_run(struct torch_steps *finder, uint64_t backward_ns, uint64_t now_ns)
{
    struct fetch_run *run = &finder->run;
    size_t first = fetch_run_classify(run, backward_ns, finder->is_fetchless);

    if (finder->has_fetch)
        close_step(finder, METHOD_TORCH_FETCH, run_start_ns(finder));
    add_evaluation_steps(finder, now_ns);
    if (backward_ns == NEVER) {
        open_step(finder, NEVER, false);
    } else if (first == run->fetches.count) {
        open_step(finder, vector_last(&run->fetches)->period.end_ns, false);
    } else {
        open_step(finder, run->fetches.items[first].period.start_ns, true);
        finder->is_fetchless = false;
    }
    finder->optimizer_ends_ns.count = 0;
    finder->backwards_ns.count = 0;
    run->fetches.count = 0;
}

static void add_backward(struct torch_steps *finder, uint64_t time_ns);

/* A step that is replayed as one CUDA graph has no backward call, so count the launch as one. */
static void count_graph_launch(struct torch_steps *finder)
{
    if (finder->pending_graph_ns && !finder->has_partial_graphs)
        add_backward(finder, finder->pending_graph_ns);
    finder->pending_graph_ns = 0;
}

static void begin_fetch(struct torch_steps *finder, const struct span *span)
{
    uint64_t start_ns = min_u64(finder->new_iterator_ns, span->period.start_ns);

    finder->pending_gradient_ns = 0;
    count_graph_launch(finder);
    if (finder->run.fetches.count == MAX_RUN_FETCHES)
        end_fetch_run(finder, NEVER, start_ns);
    struct fetch fetch = {
        .period = {.start_ns = start_ns, .end_ns = span->period.start_ns},
        .iterator = span->begin_value,
        .has_new_iterator = finder->new_iterator_ns != NEVER,
    };

    vector_push(&finder->run.fetches, fetch);
    finder->new_iterator_ns = NEVER;
}

static void end_fetch(struct torch_steps *finder, const struct span *span)
{
    if (!finder->run.fetches.count)
        return;
    struct fetch *fetch = vector_last(&finder->run.fetches);

    if (!span->is_cut)
        fetch->period.end_ns = span->period.end_ns;
    fetch->has_raised = span->end_value;
    period_set_add(&finder->marks->inputs, fetch->period);
}

static void add_backward(struct torch_steps *finder, uint64_t time_ns)
{
    if (finder->run.fetches.count)
        end_fetch_run(finder, time_ns, time_ns);
    else if (finder->start_ns == NEVER)
        open_step(finder, time_ns, false);
    finder->last_backward_ns = time_ns;
    /*
     * A new iterator is detected by the random seed that it draws. No fetch came before this
     * backward pass, so any pending draw was for something else.
     */
    finder->new_iterator_ns = NEVER;
    vector_push(&finder->backwards_ns, time_ns);
    if (finder->backwards_ns.count == FETCHLESS_BACKWARDS) {
        finder->optimizer_ends_ns.count = 0;
        cut_at_backwards(finder);
    }
}

/*
 * Called when a backward pass stores gradients. Any steps before the first such backward pass only
 * returned gradients, so they become an evaluation loop.
 */
static void begin_training(struct torch_steps *finder)
{
    if (!finder->has_trained && finder->state->steps_found && !finder->evaluation &&
        finder->state->loop.method == METHOD_TORCH_FETCH) {
        finder->evaluation = take(finder->state);
        finder->evaluation->loop.method = METHOD_TORCH_EVALUATION;
        finder->evaluation->loop.is_evaluation = true;
        finder->evaluation->open_ns = NEVER;
        update_loop_state(finder);
    }
    finder->has_trained = true;
}

/*
 * Some models, such as force fields, compute gradients during evaluation too. So once training has
 * begun, a pass that only returns gradients counts as a backward pass only if an optimiser step
 * follows.
 */
static void handle_backward_mark(struct torch_steps *finder, uint64_t time_ns,
                                 bool only_returns_gradients)
{
    finder->has_partial_graphs |= finder->pending_graph_ns != 0;
    finder->pending_graph_ns = 0;
    finder->pending_gradient_ns = only_returns_gradients && finder->has_trained ? time_ns : 0;
    if (!finder->pending_gradient_ns)
        add_backward(finder, time_ns);
    if (!only_returns_gradients)
        begin_training(finder);
}

static void torch_steps_mark(void *self, const struct record *record)
{
    struct torch_steps *finder = self;

    update_loop_state(finder);
    /* Backward passes and new iterators inside a fetch belong to the dataset's code. */
    if (finder->fetch_serial)
        return;
    if (record->mark.kind == MARK_BACKWARD)
        handle_backward_mark(finder, record->time_ns, record->mark.value == 1);
    else if (record->mark.kind == MARK_NEW_ITERATOR)
        finder->new_iterator_ns = min_u64(finder->new_iterator_ns, record->time_ns);
    update_loop_state(finder);
}

static void torch_steps_graph_launch(void *self, uint64_t time_ns)
{
    struct torch_steps *finder = self;

    if (!finder->has_trained || finder->fetch_serial)
        return;
    /* After a fetch, keep the launch pending: several graphs may make up one forward pass. */
    if (!finder->run.fetches.count)
        count_graph_launch(finder);
    if (!finder->pending_graph_ns)
        finder->pending_graph_ns = time_ns;
    update_loop_state(finder);
}

static void torch_steps_span_begin(void *self, const struct span *span)
{
    struct torch_steps *finder = self;

    if (is_dataloader_fetch(span->name) && !finder->fetch_serial) {
        finder->fetch_serial = span->serial;
        begin_fetch(finder, span);
    } else if (starts_with(span->name, "Optimizer.")) {
        if (starts_with(span->name, "Optimizer.step#") && !finder->optimizer_serial)
            finder->optimizer_serial = span->serial;
        if (finder->start_ns == NEVER)
            open_step(finder, span->period.start_ns, false);
    } else {
        return;
    }
    update_loop_state(finder);
}

/*
 * Whether this is a secondary optimiser, such as a GAN's generator after its discriminator, or an
 * actor after its critic. If the primary optimiser has stopped stepping, makes this one the
 * primary.
 */
static bool is_secondary_optimizer(struct torch_steps *finder, int64_t optimizer)
{
    if (finder->primary_optimizer && optimizer != finder->primary_optimizer &&
        ++finder->other_optimizer_steps < FETCHLESS_OPTIMIZER_STEPS)
        return true;
    finder->primary_optimizer = optimizer;
    finder->other_optimizer_steps = 0;
    return false;
}

static void end_optimizer_step(struct torch_steps *finder, int64_t optimizer, uint64_t time_ns)
{
    count_graph_launch(finder);
    if (finder->pending_gradient_ns)
        add_backward(finder, finder->pending_gradient_ns);
    finder->pending_gradient_ns = 0;
    finder->has_trained = true;
    finder->new_iterator_ns = NEVER;
    if (finder->backwards_ns.count && (!is_secondary_optimizer(finder, optimizer) ||
                                       (finder->has_fetch && !finder->optimizer_ends_ns.count)))
        vector_push(&finder->optimizer_ends_ns, time_ns);
    else if (finder->optimizer_ends_ns.count) /* a second optimiser ran in the same step */
        *vector_last(&finder->optimizer_ends_ns) = time_ns;
    finder->backwards_ns.count = 0;
    if (finder->optimizer_ends_ns.count >= (finder->is_fetchless ? 1 : FETCHLESS_OPTIMIZER_STEPS))
        cut_at_optimizer_steps(finder);
    update_loop_state(finder);
}

static void torch_steps_span_end(void *self, const struct span *span)
{
    struct torch_steps *finder = self;

    /*
     * Do not count a span that contains a backward pass as optimiser time: with a closure, the
     * optimiser runs the whole step.
     */
    if (starts_with(span->name, "Optimizer.") && !span->is_cut &&
        finder->last_backward_ns <= span->period.start_ns)
        period_set_add(&finder->marks->optimizer, span->period);
    if (span->serial == finder->fetch_serial) {
        finder->fetch_serial = 0;
        end_fetch(finder, span);
    } else if (span->serial == finder->optimizer_serial) {
        finder->optimizer_serial = 0;
        if (!span->is_cut)
            end_optimizer_step(finder, span->begin_value, span->period.end_ns);
    }
}

static uint64_t torch_steps_open_fetch_ns(const void *self)
{
    const struct torch_steps *finder = self;

    if (!finder->fetch_serial || !finder->run.fetches.count)
        return NEVER;
    return vector_last(&finder->run.fetches)->period.start_ns;
}

static void finish_training(struct torch_steps *finder, bool has_ended, uint64_t latest_ns)
{
    const struct fetch *next = finder->run.fetches.count ? finder->run.fetches.items : NULL;

    if (!finder->has_fetch && (finder->optimizer_ends_ns.count || finder->is_fetchless))
        cut_at_optimizer_steps(finder);
    /* Backward passes after the last optimiser step are separate steps only if there are many. */
    if (!finder->has_fetch &&
        finder->backwards_ns.count >= (finder->is_fetchless ? FETCHLESS_OPTIMIZER_STEPS : 1))
        cut_at_backwards(finder);

    /* A fetch from the same iterator ends the step. One from a new iterator begins other work. */
    if (finder->has_fetch && next && !next->has_new_iterator)
        close_step(finder, METHOD_TORCH_FETCH, next->period.start_ns);
    else if (finder->optimizer_ends_ns.count && !finder->backwards_ns.count)
        close_step(finder, METHOD_TORCH_FETCH, *vector_last(&finder->optimizer_ends_ns));
    else if (finder->last_backward_ns && (has_ended || next))
        close_step(finder, METHOD_TORCH_BACKWARD,
                   loop_typical_end(finder->state, finder->last_backward_ns,
                                    next ? next->period.start_ns : latest_ns));
}

static void torch_steps_finish(void *self, bool has_ended, uint64_t latest_ns)
{
    struct torch_steps *finder = self;

    if (!finder->state)
        return;
    count_graph_launch(finder);
    if (finder->start_ns != NEVER)
        finish_training(finder, has_ended, latest_ns);
    if (finder->run.fetches.count) {
        fetch_run_classify(&finder->run, NEVER, false);
        add_evaluation_steps(finder, latest_ns);
    }
    finder->run.fetches.count = 0;
    finder->start_ns = finder->state->open_ns = NEVER;
}

const struct step_source torch_step_source = {
    .finder_bytes = sizeof(struct torch_steps),
    .mark_sources = MARK_SOURCE_BIT(SOURCE_PYTORCH),
    .span_sources = MARK_SOURCE_BIT(SOURCE_PYTORCH),
    .init = torch_steps_init,
    .deinit = torch_steps_deinit,
    .mark = torch_steps_mark,
    .graph_launch = torch_steps_graph_launch,
    .span_begin = torch_steps_span_begin,
    .span_end = torch_steps_span_end,
    .open_fetch_ns = torch_steps_open_fetch_ns,
    .finish = torch_steps_finish,
};
