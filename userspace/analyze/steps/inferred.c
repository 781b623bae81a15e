// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/steps/inferred.h"

#define GUESS_PERIOD_NS (20 * SECOND)
#define MAX_SAMPLES (1 << 17)

void inferred_steps_deinit(struct inferred_steps *finder)
{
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
    struct loop_guess guess;

    if (!guess_loop(finder->unexplained.items, finder->unexplained.count, &guess))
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

void inferred_steps_add(struct inferred_steps *finder, struct loop_sample sample)
{
    uint64_t now_ns = sample.period.end_ns;

    /* No loop in the imports is the steps, unless importing the program is what runs it. */
    if (stack_activity(sample.stack) == ACTIVITY_IMPORT && !finder->cutter.is_inside)
        return;
    finder->calls_jax |= sample.kind == SAMPLE_JITTED;
    if (finder->state && cut(finder, &sample))
        finder->unexplained.count = 0;
    if (!finder->unexplained.count)
        finder->guessed_ns = now_ns;
    vector_push(&finder->unexplained, sample);
    if (now_ns < finder->guessed_ns + GUESS_PERIOD_NS && finder->unexplained.count < MAX_SAMPLES)
        return;

    finder->guessed_ns = now_ns;
    guess_again(finder);
    size_t stale = vector_partition(&finder->unexplained, old,
                                    old->period.end_ns + UNCLAIMED_TIMEOUT_NS < now_ns);
    vector_remove(&finder->unexplained, 0,
                  max_u64(stale, sub_sat(finder->unexplained.count, MAX_SAMPLES / 2)));
}

void inferred_steps_give_up(struct inferred_steps *finder, uint64_t until_ns)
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

void inferred_steps_finish(struct inferred_steps *finder, bool has_ended)
{
    const struct iteration_cutter *cutter = &finder->cutter;

    guess_again(finder);
    if (finder->state && has_ended && cutter->has_worked)
        add_step(finder,
                 (struct period){cutter->start_ns, loop_typical_end(finder->state, cutter->start_ns,
                                                                    cutter->seen_ns)});
    inferred_steps_give_up(finder, NEVER);
}

uint64_t inferred_steps_needs_from(const struct inferred_steps *finder)
{
    return finder->unexplained.count ? finder->unexplained.items[0].period.start_ns : NEVER;
}
