// SPDX-License-Identifier: BSD-2-Clause
/*
 * Steps that nothing marks, on one thread. It watches the thread until it can guess the loop,
 * cuts what it has seen into steps, and goes on cutting until the thread leaves that loop for good.
 */
#include "analyze/steps/step_source.h"

#define GUESS_PERIOD_NS (20 * SECOND)
#define MAX_SAMPLES (1 << 17)

struct inferred_steps {
    struct loop_table *loops;
    const struct thread *thread;
    const struct period_set *inputs;        /* a DataLoader's, as when one feeds JAX */
    VECTOR(struct loop_sample) unexplained; /* since the last step */
    uint64_t guessed_ns;                    /* when it last tried */
    bool calls_jax;
    struct inferred_loop guess;
    struct iteration_cutter cutter;
    struct loop_state *state; /* NULL until it has guessed */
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

    vector_deinit(&finder->unexplained);
}

static void add_step(struct inferred_steps *finder, struct period period)
{
    struct found_step step = {loop_next_number(finder->state), period, true};

    loop_add_step(finder->loops, finder->state, step, period.start_ns);
}

/* Returns whether the sample ended a step. */
static bool cut(struct inferred_steps *finder, const struct loop_sample *sample)
{
    struct period iteration = cut_iteration(&finder->cutter, &finder->guess, sample);

    add_step(finder, iteration);
    finder->state->open_ns = finder->cutter.is_inside ? finder->cutter.start_ns : NEVER;
    return period_length(iteration) > 0;
}

static void guess_again(struct inferred_steps *finder)
{
    struct inferred_loop guess;

    if (!infer_loop(finder->unexplained.items, finder->unexplained.count, &guess))
        return;
    /* A step that is merely long has loops inside it. */
    if (finder->state && finder->cutter.is_inside)
        return;
    if (finder->state)
        finder->state->has_ended = true;
    finder->guess = guess;
    finder->cutter = (struct iteration_cutter){0};
    finder->state = loop_create(finder->loops, finder->thread, guess.method, finder->inputs);
    finder->state->activities.anchor = guess.anchor;
    vector_for_each (sample, &finder->unexplained)
        cut(finder, sample);
    finder->unexplained.count = 0;
}

static void inferred_steps_sample(void *self, const struct loop_sample *sample)
{
    struct inferred_steps *finder = self;
    uint64_t now_ns = sample->period.end_ns;

    /* No loop in the imports is the steps, unless importing the program is what runs it. */
    if (stack_activity(sample->stack) == ACTIVITY_IMPORT && !finder->cutter.is_inside)
        return;
    finder->calls_jax |= sample->kind == SAMPLE_JITTED;
    if (finder->state && cut(finder, sample))
        finder->unexplained.count = 0;
    if (!finder->unexplained.count)
        finder->guessed_ns = now_ns;
    vector_push(&finder->unexplained, *sample);
    if (now_ns < finder->guessed_ns + GUESS_PERIOD_NS && finder->unexplained.count < MAX_SAMPLES)
        return;

    finder->guessed_ns = now_ns;
    guess_again(finder);
    size_t stale = vector_partition(&finder->unexplained, old,
                                    old->period.end_ns + UNCLAIMED_TIMEOUT_NS < now_ns);
    vector_remove(&finder->unexplained, 0,
                  max_u64(stale, sub_sat(finder->unexplained.count, MAX_SAMPLES / 2)));
}

/* Drops the samples up to this time, and ends the loop. */
static void give_up(struct inferred_steps *finder, uint64_t until_ns)
{
    vector_remove(&finder->unexplained, 0,
                  vector_partition(&finder->unexplained, old, old->period.end_ns <= until_ns));
    if (!finder->unexplained.count)
        vector_deinit(&finder->unexplained);
    finder->guessed_ns = until_ns;
    finder->cutter = (struct iteration_cutter){0};
    if (finder->state) {
        finder->state->open_ns = NEVER;
        finder->state->has_ended = true;
    }
    finder->state = NULL;
}

/* A JAX job may use another framework only to prepare its data. */
static void inferred_steps_marked_until(void *self, uint64_t until_ns)
{
    struct inferred_steps *finder = self;

    if (!finder->calls_jax)
        give_up(finder, until_ns);
}

static void inferred_steps_finish(void *self, bool has_ended, uint64_t latest_ns)
{
    struct inferred_steps *finder = self;
    const struct iteration_cutter *cutter = &finder->cutter;

    guess_again(finder);
    if (finder->state && has_ended && cutter->has_worked)
        add_step(finder,
                 (struct period){cutter->start_ns, loop_typical_end(finder->state, cutter->start_ns,
                                                                    cutter->seen_ns)});
    give_up(finder, NEVER);
}

static uint64_t inferred_steps_needs_from_ns(const void *self)
{
    const struct inferred_steps *finder = self;

    return finder->unexplained.count ? finder->unexplained.items[0].period.start_ns : NEVER;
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
