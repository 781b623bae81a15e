// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/steps/inferred.h"

#define WATCH_NS (20 * SECOND)
#define LONGEST_WATCH_NS (120 * SECOND)
#define MAX_GLIMPSES (1 << 17)

void inferred_steps_deinit(struct inferred_steps *finder)
{
    vector_deinit(&finder->unexplained);
}

static void add_step(struct inferred_steps *finder, struct period period)
{
    struct found_step step = {loop_next_number(finder->state), period, true};

    loop_add_step(finder->loops, finder->state, step, period.start_ns);
}

/* Returns whether the glimpse ended a step. */
static bool cut(struct inferred_steps *finder, const struct glimpse *glimpse)
{
    struct period turn = cut_turn(&finder->cutter, &finder->guess, glimpse);

    add_step(finder, turn);
    finder->state->open_ns = finder->cutter.is_inside ? finder->cutter.start_ns : NEVER;
    return period_length(turn) > 0;
}

static void guess_again(struct inferred_steps *finder)
{
    struct loop_guess guess;

    if (!guess_loop(finder->unexplained.items, finder->unexplained.count, &guess))
        return;
    /* A step that is merely long has loops inside it. */
    if (finder->state && finder->cutter.is_inside)
        return;
    finder->guess = guess;
    finder->cutter = (struct turn_cutter){0};
    finder->state = loop_create(finder->loops, finder->thread, guess.method, finder->inputs);
    finder->state->anchor = guess.anchor;
    vector_for_each (glimpse, &finder->unexplained)
        cut(finder, glimpse);
    finder->unexplained.count = 0;
}

void inferred_steps_add(struct inferred_steps *finder, struct glimpse glimpse)
{
    uint64_t now_ns = glimpse.period.end_ns;

    finder->calls_jax |= glimpse.kind == GLIMPSE_JITTED;
    if (finder->state && cut(finder, &glimpse))
        finder->unexplained.count = 0;
    if (!finder->unexplained.count)
        finder->guessed_ns = now_ns;
    vector_push(&finder->unexplained, glimpse);
    if (now_ns < finder->guessed_ns + WATCH_NS && finder->unexplained.count < MAX_GLIMPSES)
        return;

    finder->guessed_ns = now_ns;
    guess_again(finder);
    size_t stale =
        vector_partition(&finder->unexplained, old, old->period.end_ns + LONGEST_WATCH_NS < now_ns);
    vector_remove(&finder->unexplained, 0,
                  max_u64(stale, excess(finder->unexplained.count, MAX_GLIMPSES / 2)));
}

void inferred_steps_give_up(struct inferred_steps *finder)
{
    vector_deinit(&finder->unexplained);
    finder->cutter = (struct turn_cutter){0};
    if (finder->state)
        finder->state->open_ns = NEVER;
}

void inferred_steps_finish(struct inferred_steps *finder, bool has_ended)
{
    const struct turn_cutter *cutter = &finder->cutter;

    guess_again(finder);
    if (finder->state && has_ended && cutter->has_worked)
        add_step(finder,
                 (struct period){cutter->start_ns, loop_typical_end(finder->state, cutter->start_ns,
                                                                    cutter->seen_ns)});
    inferred_steps_give_up(finder);
}

uint64_t inferred_steps_needs_from(const struct inferred_steps *finder)
{
    return finder->unexplained.count ? finder->unexplained.items[0].period.start_ns : NEVER;
}
