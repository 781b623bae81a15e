// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/steps/torch_fetches.h"

#include "base/text.h"

/* The most by which we expect an evaluation batch to beat a training batch's forward pass. */
#define EVALUATION_SPEEDUP 20
#define BETWEEN_ZIPPED_FETCHES_NS (200 * MICROSECOND)

/* Consecutive fetches from one iterator. */
struct pass {
    struct fetch *first;
    size_t count;
    uint64_t work_ns; /* between them */
};

void fetch_run_deinit(struct fetch_run *run)
{
    vector_deinit(&run->fetches);
    vector_deinit(&run->trainers);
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
    struct pass pass = {end - 1, 1};

    while (pass.first > run->fetches.items && !pass.first->has_new_iterator &&
           (!by_iterator || pass.first[-1].iterator == pass.first->iterator)) {
        pass.work_ns += sub_sat(pass.first->period.start_ns, pass.first[-1].period.end_ns);
        pass.first--;
        pass.count++;
    }
    return pass;
}

static void call_evaluation(struct fetch *first, size_t count)
{
    for (size_t i = 0; i < count; i++)
        first[i].is_evaluation = true;
}

/* An epoch's end adds only the fetch that raises, and one of look-ahead. */
static bool has_shape_of_evaluation(struct pass pass)
{
    return pass.count >= (pass.first->has_new_iterator ? 2 : 3);
}

/* With no iterators to go by: evaluation in mid-epoch runs straight into the next step's fetches.
 */
static void trim_evaluation(const struct fetch_run *run, struct pass last, uint64_t forward_ns)
{
    size_t usual = recent_median(&run->fetches_per_step);

    /* A shuffle buffer being refilled is many fetches too, but no model runs between them. */
    if (last.first->has_new_iterator && usual && last.count > usual + 1 &&
        last.work_ns / (last.count - usual) >= forward_ns / EVALUATION_SPEEDUP)
        call_evaluation(last.first, last.count - usual);
}

static bool fed_last_step(const struct fetch_run *run, struct pass pass)
{
    vector_for_each (trainer, &run->trainers)
        if (*trainer == pass.first->iterator)
            return !pass.first->has_new_iterator; /* else its address has been reused */
    return false;
}

/* One of several loaders that feed a step: nothing is done with its batch until the others'. */
static bool is_zipped(struct pass pass, struct pass last, uint64_t forward_ns)
{
    const struct fetch *final = &pass.first[pass.count - 1];
    uint64_t work_ns = pass.work_ns + sub_sat(final[1].period.start_ns, final->period.end_ns);

    return pass.count <= last.count && !final->has_raised &&
           work_ns / pass.count <
               max_u64(forward_ns / EVALUATION_SPEEDUP, BETWEEN_ZIPPED_FETCHES_NS);
}

static void remember_trainers(struct fetch_run *run, size_t first)
{
    run->trainers.count = 0;
    for (size_t i = first; i < run->fetches.count; i++)
        if (!run->trainers.count || *vector_last(&run->trainers) != run->fetches.items[i].iterator)
            vector_push(&run->trainers, run->fetches.items[i].iterator);
    recent_add(&run->fetches_per_step, run->fetches.count - first);
}

size_t fetch_run_classify(struct fetch_run *run, uint64_t backward_ns, bool is_fed_otherwise)
{
    bool by_iterator = fetch_run_knows_iterators(run), has_backward = backward_ns != NEVER;
    struct fetch *fetches = run->fetches.items;
    size_t first = run->fetches.count;
    struct pass last = pass_before(run, fetches + first, by_iterator);
    uint64_t forward_ns = sub_sat(backward_ns, fetches[first - 1].period.end_ns);

    if (has_backward ? is_fed_otherwise && has_shape_of_evaluation(last)
                     : !fed_last_step(run, last))
        call_evaluation(last.first, last.count);
    else if (!by_iterator)
        trim_evaluation(run, last, forward_ns);
    for (struct pass pass = last; pass.first > fetches;) {
        pass = pass_before(run, pass.first, by_iterator);
        if (by_iterator
                ? !fed_last_step(run, pass) && !(has_backward && is_zipped(pass, last, forward_ns))
                : has_shape_of_evaluation(pass))
            call_evaluation(pass.first, pass.count);
    }
    while (first && !fetches[first - 1].is_evaluation)
        first--;
    if (has_backward && first < run->fetches.count)
        remember_trainers(run, first);
    return first;
}

bool is_dataloader_fetch(const char *span_name)
{
    return starts_with(span_name, "enumerate(DataLoader)#");
}
