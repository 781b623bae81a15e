// SPDX-License-Identifier: BSD-2-Clause
/* Splits a fetch run into groups, one for each iterator, and classifies each group. */
#include "analyze/steps/torch_fetches.h"

#include "base/text.h"

/*
 * An evaluation batch is assumed to be at most this many times faster than a training forward pass.
 */
#define MAX_EVALUATION_SPEEDUP 20
#define BETWEEN_ZIPPED_FETCHES_NS (200 * MICROSECOND) /* a pause shorter than this is not work */

/* Consecutive fetches from one iterator. */
struct group {
    struct fetch *first;
    size_t count;
    uint64_t work_ns; /* the time between the fetches */
};

void fetch_run_deinit(struct fetch_run *run)
{
    vector_deinit(&run->fetches);
    vector_deinit(&run->training_iterators);
}

bool fetch_run_knows_iterators(const struct fetch_run *run)
{
    vector_for_each (fetch, &run->fetches)
        if (!fetch->iterator)
            return false;
    return true;
}

/* The group whose last fetch is the one before `end`. */
static struct group group_before(const struct fetch_run *run, struct fetch *end, bool by_iterator)
{
    struct group group = {.first = end - 1, .count = 1};

    while (group.first > run->fetches.items && !group.first->has_new_iterator &&
           (!by_iterator || group.first[-1].iterator == group.first->iterator)) {
        group.work_ns += sub_sat(group.first->period.start_ns, group.first[-1].period.end_ns);
        group.first--;
        group.count++;
    }
    return group;
}

static void mark_as_evaluation(struct fetch *first, size_t count)
{
    for (size_t i = 0; i < count; i++)
        first[i].is_evaluation = true;
}

/*
 * Whether the group is too long to be the end of a training epoch, which adds only the fetch that
 * raises and at most one prefetch.
 */
static bool looks_like_evaluation(struct group group)
{
    return group.count >= (group.first->has_new_iterator ? 2 : 3);
}

/*
 * When iterators are unknown, evaluation in mid-epoch and the next step's fetches look like one
 * group. Keeps the usual number of fetches for the step, and marks the earlier ones as evaluation.
 */
static void split_off_evaluation(const struct fetch_run *run, struct group last,
                                 uint64_t forward_ns)
{
    size_t usual = recent_median(&run->fetches_per_step);

    /* Refilling a shuffle buffer also takes many fetches, but no model runs between them. */
    if (last.first->has_new_iterator && usual && last.count > usual + 1 &&
        last.work_ns / (last.count - usual) >= forward_ns / MAX_EVALUATION_SPEEDUP)
        mark_as_evaluation(last.first, last.count - usual);
}

static bool fed_last_step(const struct fetch_run *run, struct group group)
{
    vector_for_each (iterator, &run->training_iterators)
        if (*iterator == group.first->iterator)
            return !group.first->has_new_iterator; /* a new iterator may have reused the address */
    return false;
}

/*
 * Whether the group is from one of several loaders that feed a step together. If so, almost no work
 * is done between its fetches and the next loader's.
 */
static bool is_zipped(struct group group, struct group last, uint64_t forward_ns)
{
    const struct fetch *final = &group.first[group.count - 1];
    uint64_t work_ns = group.work_ns + sub_sat(final[1].period.start_ns, final->period.end_ns);

    return group.count <= last.count && !final->has_raised &&
           work_ns / group.count <
               max_u64(forward_ns / MAX_EVALUATION_SPEEDUP, BETWEEN_ZIPPED_FETCHES_NS);
}

static void save_training_iterators(struct fetch_run *run, size_t first)
{
    run->training_iterators.count = 0;
    for (size_t i = first; i < run->fetches.count; i++)
        if (!run->training_iterators.count ||
            *vector_last(&run->training_iterators) != run->fetches.items[i].iterator)
            vector_push(&run->training_iterators, run->fetches.items[i].iterator);
    recent_add(&run->fetches_per_step, run->fetches.count - first);
}

size_t fetch_run_classify(struct fetch_run *run, uint64_t backward_ns, bool is_fetchless)
{
    bool by_iterator = fetch_run_knows_iterators(run), has_backward = backward_ns != NEVER;
    struct fetch *fetches = run->fetches.items;
    size_t first = run->fetches.count;
    struct group last = group_before(run, fetches + first, by_iterator);
    uint64_t forward_ns = sub_sat(backward_ns, fetches[first - 1].period.end_ns);
    bool is_last_evaluation =
        has_backward ? is_fetchless && looks_like_evaluation(last) : !fed_last_step(run, last);

    if (is_last_evaluation)
        mark_as_evaluation(last.first, last.count);
    else if (!by_iterator)
        split_off_evaluation(run, last, forward_ns);
    for (struct group group = last; group.first > fetches;) {
        group = group_before(run, group.first, by_iterator);
        bool is_training;

        if (by_iterator)
            is_training =
                fed_last_step(run, group) || (has_backward && is_zipped(group, last, forward_ns));
        else
            is_training = !looks_like_evaluation(group);
        if (!is_training)
            mark_as_evaluation(group.first, group.count);
    }
    while (first && !fetches[first - 1].is_evaluation)
        first--;
    if (has_backward && first < run->fetches.count)
        save_training_iterators(run, first);
    return first;
}

bool is_dataloader_fetch(const char *span_name)
{
    return starts_with(span_name, "enumerate(DataLoader)#");
}
