// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds one thread's steps when there are no marks. The finder collects samples until it can infer
 * the loop, and then splits those samples into steps. After that it splits new samples as they
 * arrive, until the thread has left that loop.
 */
#include "analyze/steps/step_source.h"

#define INFERENCE_PERIOD_NS (20 * SECOND)
#define MAX_SAMPLES (1 << 17)

struct inferred_steps {
    struct loop_table *loops;
    const struct thread *thread;
    const struct period_set *inputs;    /* marked fetches, as when a DataLoader feeds JAX */
    VECTOR(struct loop_sample) pending; /* the samples since the last step */
    /* The next inference is due INFERENCE_PERIOD_NS after this. */
    uint64_t attempted_ns;
    bool calls_jax;
    struct inferred_loop inferred;
    struct iteration_cutter cutter;
    struct loop_state *state; /* NULL until a loop has been inferred */
};

static void inferred_steps_init(void *self, const struct finder_context *context)
{
    *(struct inferred_steps *)self = (struct inferred_steps){
        .loops = context->loops,
        .thread = context->thread,
        .inputs = &context->marks->inputs,
    };
}

static void inferred_steps_deinit(void *self)
{
    struct inferred_steps *finder = self;

    vector_deinit(&finder->pending);
}

static void add_step(struct inferred_steps *finder, struct period period)
{
    struct found_step step = {
        .number = loop_next_number(finder->state),
        .period = period,
        .may_have_input = true,
    };

    loop_add_step(finder->loops, finder->state, step, period.start_ns);
}

/* Returns whether the sample ended a step. */
static bool cut_step(struct inferred_steps *finder, const struct loop_sample *sample)
{
    struct period iteration = cut_iteration(&finder->cutter, &finder->inferred, sample);

    add_step(finder, iteration);
    finder->state->open_ns = finder->cutter.is_inside ? finder->cutter.start_ns : NEVER;
    return period_length(iteration) > 0;
}

static void try_inference(struct inferred_steps *finder)
{
    struct inferred_loop inferred;

    if (!infer_loop(finder->pending.items, finder->pending.count, &inferred))
        return;
    /* Keep the current loop while the thread is in it: a long step has inner loops of its own. */
    if (finder->state && finder->cutter.is_inside)
        return;
    if (finder->state)
        finder->state->has_ended = true;
    finder->inferred = inferred;
    finder->cutter = (struct iteration_cutter){0};
    finder->state = loop_create(finder->loops, finder->thread, inferred.method, finder->inputs);
    finder->state->activities.anchor = inferred.anchor;
    vector_for_each (sample, &finder->pending)
        cut_step(finder, sample);
    finder->pending.count = 0;
}

static void inferred_steps_sample(void *self, const struct loop_sample *sample)
{
    struct inferred_steps *finder = self;
    uint64_t now_ns = sample->period.end_ns;

    /* Ignore loops that run during imports, unless the step loop itself runs inside an import. */
    if (stack_activity(sample->stack) == ACTIVITY_IMPORT && !finder->cutter.is_inside)
        return;
    finder->calls_jax |= sample->kind == SAMPLE_JITTED;
    if (finder->state && cut_step(finder, sample))
        finder->pending.count = 0;
    if (!finder->pending.count)
        finder->attempted_ns = now_ns;
    vector_push(&finder->pending, *sample);
    if (now_ns < finder->attempted_ns + INFERENCE_PERIOD_NS && finder->pending.count < MAX_SAMPLES)
        return;

    finder->attempted_ns = now_ns;
    try_inference(finder);
    size_t stale = vector_partition(&finder->pending, old,
                                    old->period.end_ns + FIRST_STEP_TIMEOUT_NS < now_ns);
    vector_remove(&finder->pending, 0,
                  max_u64(stale, sub_sat(finder->pending.count, MAX_SAMPLES / 2)));
}

/* Drops the pending samples up to `until_ns`, and ends the current loop. */
static void end_loop(struct inferred_steps *finder, uint64_t until_ns)
{
    vector_remove(&finder->pending, 0,
                  vector_partition(&finder->pending, old, old->period.end_ns <= until_ns));
    if (!finder->pending.count)
        vector_deinit(&finder->pending);
    finder->attempted_ns = until_ns;
    finder->cutter = (struct iteration_cutter){0};
    if (finder->state) {
        finder->state->open_ns = NEVER;
        finder->state->has_ended = true;
    }
    finder->state = NULL;
}

/* Marks override inference, except in a JAX job, which may use another framework only for input. */
static void inferred_steps_marked_until(void *self, uint64_t until_ns)
{
    struct inferred_steps *finder = self;

    if (!finder->calls_jax)
        end_loop(finder, until_ns);
}

static void inferred_steps_finish(void *self, bool has_ended, uint64_t latest_ns)
{
    struct inferred_steps *finder = self;
    const struct iteration_cutter *cutter = &finder->cutter;

    try_inference(finder);
    if (finder->state && has_ended && cutter->has_reached_work) {
        uint64_t end_ns = loop_typical_end(finder->state, cutter->start_ns, cutter->seen_ns);

        add_step(finder, (struct period){.start_ns = cutter->start_ns, .end_ns = end_ns});
    }
    end_loop(finder, NEVER);
}

static uint64_t inferred_steps_needs_from_ns(const void *self)
{
    const struct inferred_steps *finder = self;

    return finder->pending.count ? finder->pending.items[0].period.start_ns : NEVER;
}

static bool inferred_steps_wants_sample(const void *self, const struct start_record *settings,
                                        const struct loop_sample *sample)
{
    const struct inferred_steps *finder = self;
    bool calls_jax = sample->kind == SAMPLE_JITTED || (finder && finder->calls_jax);
    bool is_in_worker = sample->stack && sample->stack->is_in_worker;

    return (calls_jax || !sample->is_of_helper) && !is_in_worker;
}

const struct step_source inferred_step_source = {
    .finder_bytes = sizeof(struct inferred_steps),
    .init = inferred_steps_init,
    .wants_sample = inferred_steps_wants_sample,
    .deinit = inferred_steps_deinit,
    .sample = inferred_steps_sample,
    .marked_until = inferred_steps_marked_until,
    .finish = inferred_steps_finish,
    .needs_from_ns = inferred_steps_needs_from_ns,
};
