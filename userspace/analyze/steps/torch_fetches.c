// SPDX-License-Identifier: BSD-2-Clause
/* Splits a run of fetches into passes, one for each iterator, and classifies each pass. */
#include "analyze/steps/torch_fetches.h"

#include "base/text.h"

/*
 * An evaluation batch is assumed to be at most this many times faster than a training forward pass.
 */
#define MAX_EVALUATION_SPEEDUP 20
#define BETWEEN_ZIPPED_FETCHES_NS (200 * MICROSECOND)

/* Consecutive fetches from one iterator. */
struct pass {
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

/* The pass whose last fetch is the one before `end`. */
static struct pass pass_before(const struct fetch_run *run, struct fetch *end, bool by_iterator)
{
    struct pass pass = {.first = end - 1, .count = 1};

    while (pass.first > run->fetches.items && !pass.first->has_new_iterator &&
           (!by_iterator || pass.first[-1].iterator == pass.first->iterator)) {
        pass.work_ns += sub_sat(pass.first->period.start_ns, pass.first[-1].period.end_ns);
        pass.first--;
        pass.count++;
    }
    return pass;
}

static void mark_as_evaluation(struct fetch *first, size_t count)
{
    for (size_t i = 0; i < count; i++)
        first[i].is_evaluation = true;
}

/*
 * Whether the pass is too long to be the end of a training epoch, which adds only the fetch that
 * raises and at most one prefetch.
 */
static bool looks_like_evaluation(struct pass pass)
{
    return pass.count >= (pass.first->has_new_iterator ? 2 : 3);
}

/*
 * When iterators are unknown, evaluation in mid-epoch and the next step's fetches look like one
 * pass. Leaves the usual number of fetches to the step, and marks the earlier ones as evaluation.
 */
static void split_off_evaluation(const struct fetch_run *run, struct pass last, uint64_t forward_ns)
{
    size_t usual = recent_median(&run->fetches_per_step);

    /* Refilling a shuffle buffer also takes many fetches, but no model runs between them. */
    if (last.first->has_new_iterator && usual && last.count > usual + 1 &&
        last.work_ns / (last.count - usual) >= forward_ns / MAX_EVALUATION_SPEEDUP)
        mark_as_evaluation(last.first, last.count - usual);
}

static bool fed_last_step(const struct fetch_run *run, struct pass pass)
{
    vector_for_each (iterator, &run->training_iterators)
        if (*iterator == pass.first->iterator)
            return !pass.first->has_new_iterator; /* a new iterator may have reused the address */
    return false;
}

/*
 * Whether the pass is from one of several loaders that feed a step together. If so, almost no work
 * is done between its fetches and the next loader's.
 */
static bool is_zipped(struct pass pass, struct pass last, uint64_t forward_ns)
{
    const struct fetch *final = &pass.first[pass.count - 1];
    uint64_t work_ns = pass.work_ns + sub_sat(final[1].period.start_ns, final->period.end_ns);

    return pass.count <= last.count && !final->has_raised &&
           work_ns / pass.count <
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
    struct pass last = pass_before(run, fetches + first, by_iterator);
    uint64_t forward_ns = sub_sat(backward_ns, fetches[first - 1].period.end_ns);
    bool is_last_evaluation =
        has_backward ? is_fetchless && looks_like_evaluation(last) : !fed_last_step(run, last);

    if (is_last_evaluation)
        mark_as_evaluation(last.first, last.count);
    else if (!by_iterator)
        split_off_evaluation(run, last, forward_ns);
    for (struct pass pass = last; pass.first > fetches;) {
        pass = pass_before(run, pass.first, by_iterator);
        bool is_training;

        if (by_iterator)
            is_training =
                fed_last_step(run, pass) || (has_backward && is_zipped(pass, last, forward_ns));
        else
            is_training = !looks_like_evaluation(pass);
        if (!is_training)
            mark_as_evaluation(pass.first, pass.count);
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
