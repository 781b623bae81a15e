// SPDX-License-Identifier: BSD-2-Clause
/* Queues a loop's steps for accounting, and works out how much of the past they still need. */
#include "analyze/steps/loop_state.h"

#include "base/stats.h"

/*
 * Work on a batch may begin this many steps before the batch is used, because a loader's workers
 * take turns to deliver batches.
 */
#define LOOK_BACK_STEPS 8

void recent_add(struct recent *recent, uint64_t value)
{
    recent->values[recent->count++ % RECENT_VALUES] = value;
}

uint64_t recent_median(const struct recent *recent)
{
    struct recent sorted = *recent;
    size_t count = min_u64(recent->count, RECENT_VALUES);

    return median_low(sorted.values, count);
}

struct loop_state *loop_create(struct loop_table *table, const struct thread *thread,
                               enum step_method method, const struct period_set *inputs)
{
    struct loop_state *state = allocate(1, sizeof(*state));

    state->loop = (struct loop){.index = table->loops.count, .thread = thread, .method = method};
    state->inputs = inputs;
    state->open_ns = NEVER;
    vector_push(&table->loops, state);
    return state;
}

void loop_table_deinit(struct loop_table *table)
{
    vector_for_each (state, &table->loops) {
        vector_deinit(&(*state)->waiting);
        write_patterns_deinit(&(*state)->activities.writes);
        vector_deinit(&(*state)->sync_debts.all);
        free(*state);
    }
    vector_deinit(&table->loops);
    vector_deinit(&table->with_waiting_steps);
}

void loop_add_step(struct loop_table *table, struct loop_state *state, struct found_step step,
                   uint64_t last_mark_ns)
{
    if (!period_length(step.period))
        return;
    if (!state->waiting.count)
        vector_push(&table->with_waiting_steps, state);
    step.is_numbered_by_position = step.number == loop_next_number(state);
    vector_push(&state->waiting, step);
    state->steps_found++;
    recent_add(&state->tails_ns, sub_sat(step.period.end_ns, last_mark_ns));
}

uint64_t loop_typical_end(const struct loop_state *state, uint64_t last_mark_ns, uint64_t latest_ns)
{
    return min_u64(last_mark_ns + recent_median(&state->tails_ns), latest_ns);
}

uint64_t loop_look_back_ns(const struct loop_state *state)
{
    bool has_steps = state && period_length(state->last_step);

    return LOOK_BACK_STEPS *
           min_u64(has_steps ? recent_median(&state->lengths) : LOOK_BACK_NS, LOOK_BACK_NS);
}

uint64_t loop_next_start_ns(const struct loop_state *state)
{
    return state->waiting.count ? state->waiting.items[0].period.start_ns : state->open_ns;
}

uint64_t loop_needs_from(const struct loop_state *state, uint64_t now_ns)
{
    uint64_t start_ns = loop_next_start_ns(state);
    bool may_step = start_ns != NEVER || (!state->has_ended && !state->loop.thread->has_exited);
    bool needs_gap = may_step && period_length(state->last_step) && !state->loop.is_evaluation &&
                     sub_sat(min_u64(start_ns, now_ns), state->last_step.end_ns) <= LONGEST_GAP_NS;

    return needs_gap ? min_u64(start_ns, state->last_step.end_ns) : start_ns;
}
