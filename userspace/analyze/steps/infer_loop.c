// SPDX-License-Identifier: BSD-2-Clause
/*
 * Every frame that jumps back to an earlier line is a candidate for the step loop. The candidates
 * are measured against the samples, and the best one is chosen. docs/reference/steps.md has the
 * rules.
 */
#include "analyze/steps/infer_loop.h"

#include "analyze/window/thread_window.h"
#include "base/hash.h"
#include "base/stats.h"
#include "base/text.h"

/*
 * Without other evidence, a loop with fewer iterations than this could be an epoch loop, or part of
 * set-up.
 */
#define MANY_ITERATIONS 20
#define MAX_CANDIDATES 64
#define MAX_BRIEF_WORK_SAMPLES 3 /* in an iteration; see allow_for_unseen_work */

/* A backward jump in one frame, which shows that a new iteration has begun. */
struct jump {
    uint32_t to_line, from_line;
    uint64_t time_ns;
};

/* A frame that runs a loop, and so may be the step loop. */
struct candidate {
    uint64_t key;
    struct inferred_loop loop;
    size_t depth;
    VECTOR(struct jump) jumps;
    size_t samples, cpu_samples, jitted_calls, model_samples, training_samples;
    size_t step_samples;  /* samples in a call that may be the step's work */
    size_t fetch_samples; /* samples in which the frame was fetching a batch */
    /* Samples inside an outer loop's fetch, or inside a model, loader or compiler. */
    size_t excluded_samples;
    const struct stack *fetch;         /* the latest stack that was fetching */
    const struct stack *step_in_fetch; /* the latest fetch that called a likely step function */
    /* Without probes, these are the only signs of a jitted call, which returns at once. */
    const struct stack *jax_call; /* the latest stack in JAX that was not fetching */
    bool has_compiled, fetch_calls_jax;
    bool calls_epoch; /* the frame calls a function whose name suggests that it runs an epoch */
    uint64_t early_jumps_end_ns; /* the time of the last of the loop's first few jumps */
    uint32_t lowest_line;        /* the lowest line that fetched, or was seen after those jumps */
    size_t iterations;
    uint64_t covered_ns; /* the total length of the iterations */
    UT_hash_handle hh;
};

static void candidate_destroy(struct candidate *candidate)
{
    vector_deinit(&candidate->jumps);
    free(candidate);
}

/*
 * Identifies a frame by its function and call site, not by its depth, because a deep stack lacks
 * its outer frames.
 */
static uint64_t key_of_frame(const struct stack *stack, size_t index)
{
    return hash_mix(stack->frames[index].id, index ? frame_line_id(&stack->frames[index - 1]) : 0);
}

/*
 * Returns the index of the frame with this key, or the stack's depth if there is none. The
 * innermost match is used, because recursion may lead to the loop.
 */
static size_t find_frame(const struct stack *stack, uint64_t key)
{
    for (size_t index = stack->depth; index--;)
        if (key_of_frame(stack, index) == key)
            return index;
    return stack->depth;
}

static bool is_in_loop(struct iteration_cutter *cutter, const struct inferred_loop *loop,
                       const struct loop_sample *sample, size_t index)
{
    if (index == sample->stack->depth)
        return false;
    uint32_t line = sample->stack->frames[index].line;

    /* A jump to a line above the known loop reveals a fetch that was too quick to be sampled. */
    if (cutter->is_inside && sample->loop_frame == index + 1 && line < loop->first_line)
        cutter->extended_first_line = line;
    return line >= (cutter->extended_first_line ?: loop->first_line) && line <= loop->last_line;
}

uint64_t time_of_change(const struct loop_sample *sample, uint64_t seen_ns)
{
    uint64_t now_ns = max_u64(sample->period.start_ns, seen_ns);

    if (sample->kind != SAMPLE_ON_CPU)
        return now_ns;
    return now_ns - min_u64(now_ns - seen_ns, SAMPLE_REACH_NS) / 2;
}

struct period cut_iteration(struct iteration_cutter *cutter, const struct inferred_loop *loop,
                            const struct loop_sample *sample)
{
    const struct stack *stack = sample->stack;
    bool by_reads = loop->method == METHOD_REGULAR_READS;
    size_t index = stack && !by_reads ? find_frame(stack, loop->frame_key) : 0;
    struct period iteration = {0};

    if (!by_reads && (!stack || (index == stack->depth && stack->is_partial)))
        return iteration;
    uint64_t now_ns = cutter->is_inside ? time_of_change(sample, cutter->seen_ns)
                                        : max_u64(sample->period.start_ns, cutter->seen_ns);
    bool is_inside = by_reads || is_in_loop(cutter, loop, sample, index);
    bool has_new_iteration = by_reads ? sample->kind == SAMPLE_OF_READ
                                      : sample->loop_frame && sample->loop_frame <= index + 1;

    /* Deep stacks are rarely sampled, so an iteration's work may all fall between two samples. */
    if (!by_reads && has_new_iteration && cutter->is_inside && !loop->work_line &&
        sub_sat(sample->period.start_ns, cutter->seen_ns) > 3 * BRIEF_NS)
        cutter->has_reached_work = true;
    bool begins_next = has_new_iteration && now_ns - cutter->start_ns >= loop->shortest_ns;

    if (cutter->has_reached_work && (!is_inside || begins_next)) {
        iteration.start_ns = cutter->start_ns;
        iteration.end_ns = is_inside ? now_ns : cutter->seen_ns;
        cutter->is_inside = cutter->has_reached_work = false;
    }
    if (!cutter->is_inside)
        cutter->start_ns = now_ns;
    cutter->is_inside = is_inside;
    cutter->seen_ns = max_u64(cutter->seen_ns, sample->period.end_ns);
    if (by_reads)
        cutter->has_reached_work |= sample->kind == SAMPLE_ON_CPU;
    else if (is_inside && loop->ends_at_every_jump)
        cutter->has_reached_work = true;
    else if (is_inside && !fetch_evidence_at(stack, index))
        cutter->has_reached_work |= stack->frames[index].line >= loop->work_line;
    return iteration;
}

/*
 * Whether a loop in the frame at `index` could be the step loop. Rules out loops over layers, loops
 * inside a loader or a compiler, and a dispatcher's loop over its tasks.
 */
static bool may_hold_steps(const struct stack *stack, size_t index)
{
    if (!stack->frames[index].file || stack->frames[index].role == FRAME_WAIT ||
        stack->is_in_worker)
        return false;
    for (size_t i = 0; i <= index; i++) {
        enum activity activity = stack->frames[i].activity;

        /*
         * Outer hand-off frames are allowed, because they are at the base of a process that
         * multiprocessing or a pool started.
         */
        if (activity && activity != ACTIVITY_EVALUATION && activity != ACTIVITY_HANDOFF)
            return false;
    }
    return stack->frames[index].activity != ACTIVITY_HANDOFF;
}

static struct candidate *find_candidates(const struct loop_sample *samples, size_t count)
{
    struct candidate *candidates = NULL;
    const struct stack *last = NULL;

    for (const struct loop_sample *sample = samples; sample < samples + count; sample++) {
        const struct stack *stack = sample->stack;

        if (stack && sample->loop_frame && sample->loop_frame <= stack->depth &&
            may_hold_steps(stack, sample->loop_frame - 1)) {
            uint64_t key = key_of_frame(stack, sample->loop_frame - 1);
            struct candidate *candidate = hash_ensure(candidates, key);
            size_t before = last ? find_frame(last, key) : 0;
            struct jump jump = {.to_line = stack->frames[sample->loop_frame - 1].line,
                                .time_ns = sample->period.end_ns};

            jump.from_line = jump.to_line;
            if (last && before < last->depth && last->frames[before].line > jump.to_line)
                jump.from_line = last->frames[before].line;
            candidate->depth = sample->loop_frame - 1;
            vector_push(&candidate->jumps, jump);
        }
        if (stack)
            last = stack;
    }
    return candidates;
}

/*
 * Finds the loop's range of lines. A function may run several loops, one below the other, so the
 * jumps are grouped by line range and the group that lasts longest is chosen.
 */
static void choose_lines(struct candidate *candidate)
{
    const struct jump *jumps = candidate->jumps.items;
    size_t count = candidate->jumps.count, first = 0, jumps_in_longest = 0;
    AUTO_FREE uint32_t *lowest_from = allocate(count + 1, sizeof(*lowest_from));
    uint32_t highest_line = 0;
    uint64_t longest_ns = 0;

    /* lowest_from[i] is the lowest line that jump i or any later jump goes to. */
    lowest_from[count] = UINT32_MAX;
    for (size_t i = count; i--;)
        lowest_from[i] = (uint32_t)min_u64(lowest_from[i + 1], jumps[i].to_line);
    for (size_t i = 0; i < count; i++) {
        highest_line = (uint32_t)max_u64(highest_line, jumps[i].from_line);
        /*
         * Extend the group while later jumps overlap its lines. A group of only a few jumps is not
         * a separate loop, so it joins its neighbour.
         */
        if (i + 1 < count && (highest_line >= lowest_from[i + 1] ||
                              i + 1 - first < MIN_ITERATIONS || count - i <= MIN_ITERATIONS))
            continue;
        if (jumps[i].time_ns - jumps[first].time_ns >= longest_ns) {
            longest_ns = jumps[i].time_ns - jumps[first].time_ns;
            jumps_in_longest = i + 1 - first;
            candidate->early_jumps_end_ns = jumps[min_u64(first + MIN_ITERATIONS, i)].time_ns;
            candidate->loop = (struct inferred_loop){.method = METHOD_PYTHON_LOOP,
                                                     .frame_key = candidate->key,
                                                     .first_line = lowest_from[first],
                                                     .last_line = highest_line};
        }
        first = i + 1;
    }
    candidate->jumps.count = jumps_in_longest;
}

static void count_sample(struct candidate *candidate, const struct loop_sample *sample,
                         size_t index)
{
    struct inferred_loop *loop = &candidate->loop;
    const struct stack *stack = sample->stack;
    const struct frame *frame = &stack->frames[index];
    const struct frame *callee = frame == innermost(stack) ? NULL : frame + 1;

    candidate->samples++;
    if (sample->kind == SAMPLE_ON_CPU)
        candidate->cpu_samples++;
    if (sample->kind == SAMPLE_JITTED)
        candidate->jitted_calls++;
    if (stack->activities & MODEL_ACTIVITIES)
        candidate->model_samples++;
    if (stack->activities & TRAINING_ACTIVITIES)
        candidate->training_samples++;
    if (sample->period.end_ns >= candidate->early_jumps_end_ns || fetch_evidence_at(stack, index))
        candidate->lowest_line =
            (uint32_t)min_u64(candidate->lowest_line ?: UINT32_MAX, frame->line);
    if (fetch_evidence_at(stack, index)) {
        candidate->fetch_samples++;
        candidate->fetch = stack;
        if (stack->depth > index + 2 && stack->frames[index + 2].role == FRAME_GUESSED_STEP)
            candidate->step_in_fetch = stack;
        return;
    }
    candidate->calls_epoch |= callee && callee->role == FRAME_GUESSED_EPOCH;
    if (callee ? callee->role == FRAME_GUESSED_STEP : sample->kind == SAMPLE_JITTED) {
        loop->work_line = (uint32_t)min_u64(loop->work_line ?: UINT32_MAX, frame->line);
        candidate->step_samples++;
    }
    if (!loop->anchor || frame->line == loop->work_line)
        loop->anchor = stack;
}

/* The step may be below the loop's last known line, if no sample there was followed by a jump. */
static void note_jax_call(struct candidate *candidate, const struct stack *stack, size_t index)
{
    if (stack->frames[index].line < candidate->loop.first_line ||
        stack_activity(stack) == ACTIVITY_IMPORT ||
        !starts_with(innermost(stack)->file ?: "", LIBRARY_PREFIX "jax"))
        return;
    if (fetch_evidence_at(stack, index)) {
        candidate->fetch_calls_jax = true;
    } else {
        candidate->jax_call = stack;
        candidate->has_compiled |= stack_activity(stack) == ACTIVITY_COMPILE;
    }
}

static void count_sample_for_candidates(struct candidate *candidates,
                                        const struct loop_sample *sample)
{
    bool is_in_outer_fetch = false;

    for (size_t i = 0; sample->stack && i < sample->stack->depth; i++) {
        struct candidate *candidate = hash_find(candidates, key_of_frame(sample->stack, i));
        uint32_t line = sample->stack->frames[i].line;

        if (candidate && sample->is_from_sampler)
            note_jax_call(candidate, sample->stack, i);
        if (!candidate || line < candidate->loop.first_line || line > candidate->loop.last_line)
            continue;
        count_sample(candidate, sample, i);
        if (is_in_outer_fetch || !may_hold_steps(sample->stack, i))
            candidate->excluded_samples++;
        /* An iterator that runs the model, as an inference pipeline's does, is not a fetch. */
        is_in_outer_fetch |= candidate->jumps.count >= MIN_ITERATIONS &&
                             fetch_evidence_at(sample->stack, i) &&
                             !(sample->stack->activities & MODEL_ACTIVITIES);
    }
}

/*
 * If a loop is faster than the sampling, nearly every sample begins a new iteration. So require
 * more samples than iterations. Fewer extra samples are required if there are few CPU samples.
 */
static bool is_undersampled(const struct candidate *candidate)
{
    size_t extra_samples = sub_sat(candidate->samples, candidate->iterations);
    size_t expected = max_u64(candidate->cpu_samples, candidate->iterations / 4);

    return 2 * extra_samples < min_u64(expected, candidate->iterations);
}

/* Returns the lower quartile of the iterations' lengths. */
static uint64_t count_iterations(struct candidate *candidate, const struct loop_sample *samples,
                                 size_t count)
{
    AUTO_FREE uint64_t *lengths_ns = allocate(count, sizeof(*lengths_ns));
    struct iteration_cutter cutter = {0};

    candidate->iterations = candidate->covered_ns = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t length_ns = period_length(cut_iteration(&cutter, &candidate->loop, &samples[i]));

        candidate->covered_ns += length_ns;
        if (length_ns)
            lengths_ns[candidate->iterations++] = length_ns;
    }
    qsort(lengths_ns, candidate->iterations, sizeof(*lengths_ns), compare_u64);
    return lengths_ns[candidate->iterations / 4];
}

static bool calls_jax_unseen(const struct candidate *candidate)
{
    return candidate->jax_call && !candidate->step_in_fetch &&
           (candidate->has_compiled || !candidate->fetch_calls_jax);
}

/*
 * Work that gets only a sample or two is missed in some iterations, which would be joined to the
 * next. So count every jump, unless that shows an inner loop that is faster than the sampling.
 */
static void allow_for_unseen_work(struct candidate *candidate, const struct loop_sample *samples,
                                  size_t count)
{
    size_t work_samples = candidate->loop.work_line ? candidate->step_samples
                                                    : candidate->samples - candidate->fetch_samples;
    struct candidate recounted = *candidate;

    if (work_samples > MAX_BRIEF_WORK_SAMPLES * candidate->iterations)
        return;
    recounted.loop.ends_at_every_jump = true;
    count_iterations(&recounted, samples, count);
    candidate->loop.ends_at_every_jump = !is_undersampled(&recounted);
}

static void measure_iterations(struct candidate *candidate, const struct loop_sample *samples,
                               size_t count)
{
    /* Drop lines that ran only at the start: they are a short set-up loop just above this one. */
    if (candidate->jumps.count >= MANY_ITERATIONS)
        candidate->loop.first_line = candidate->lowest_line;
    /* A loop that spends nearly all its time fetching drives a generator that does the work. */
    if (candidate->samples - candidate->fetch_samples < candidate->jumps.count / 4 &&
        candidate->fetch_samples) {
        candidate->loop.ends_at_every_jump = true;
        if (calls_jax_unseen(candidate)) {
            candidate->loop.anchor = candidate->jax_call;
        } else {
            candidate->loop.anchor = candidate->step_in_fetch ?: candidate->fetch;
            candidate->step_samples = candidate->fetch_samples = 0;
        }
    }
    /* A call that is seldom seen, such as a progress bar's update, is not the step's work. */
    if (candidate->step_samples < candidate->jumps.count / MINOR_DIVISOR)
        candidate->loop.work_line = 0;
    if (samples->is_from_sampler && !candidate->loop.ends_at_every_jump) {
        count_iterations(candidate, samples, count);
        allow_for_unseen_work(candidate, samples, count);
    }
    uint64_t lower_quartile_ns = count_iterations(candidate, samples, count);

    /*
     * A call that is just returning can look like a new, very short iteration, so set a minimum
     * length. JAX is exempt: its dispatch is asynchronous, so its iterations really are short.
     */
    if (candidate->iterations > candidate->jitted_calls)
        candidate->loop.shortest_ns = min_u64(lower_quartile_ns / 4, 3 * BRIEF_NS);
}

static bool calls_compiled_code(const struct candidate *candidate)
{
    return candidate->jitted_calls >= candidate->iterations;
}

static bool runs_model(const struct candidate *candidate)
{
    return calls_compiled_code(candidate) ||
           candidate->model_samples > candidate->samples / MINOR_DIVISOR;
}

/*
 * Scores a candidate among nested loops. The step loop calls the work directly and fetches its own
 * batches. A loop that calls an epoch function is outside the step loop.
 */
static int score(const struct candidate *candidate)
{
    int points = 0;

    if (candidate->loop.work_line)
        points += 2;
    if (candidate->fetch_samples)
        points += 1;
    if (candidate->calls_epoch)
        points -= 2;
    return points;
}

static bool is_convincing(const struct candidate *candidate, uint64_t span_ns)
{
    if (candidate->iterations < MIN_ITERATIONS)
        return false;
    if (calls_compiled_code(candidate))
        return true;
    if (is_undersampled(candidate))
        return false;
    if (!candidate->loop.work_line && 2 * candidate->cpu_samples < candidate->iterations)
        return false; /* the loop only polls, or forwards data */
    return runs_model(candidate) || score(candidate) > 0 ||
           (candidate->iterations >= MANY_ITERATIONS && 4 * candidate->covered_ns >= span_ns);
}

/*
 * Whether `inner` is a better step loop than `outer`, which is no deeper in the stack. A job that
 * only runs forward passes has no epochs, so its outermost loop is the one over batches.
 */
static bool is_better(const struct candidate *inner, const struct candidate *outer)
{
    bool is_forward_only = outer->model_samples > outer->samples / 2 && !outer->training_samples;

    if (is_forward_only && !inner->fetch_samples)
        return false;
    if (score(inner) != score(outer))
        return score(inner) > score(outer);
    if (inner->depth == outer->depth)
        return inner->covered_ns > outer->covered_ns;
    return !is_forward_only && !outer->fetch_samples && outer->iterations < MANY_ITERATIONS &&
           inner->iterations >= MANY_ITERATIONS && 2 * inner->covered_ns > outer->covered_ns;
}

static int compare_outermost_first(const struct candidate *a, const struct candidate *b)
{
    if (a->depth != b->depth)
        return COMPARE(a->depth, b->depth);
    return COMPARE(b->jumps.count, a->jumps.count);
}

/*
 * Prefers the loops that run the model, and among them those that cover most of the time. Returns
 * NULL if no candidate is convincing.
 */
static const struct candidate *choose_candidate(struct candidate *candidates, uint64_t span_ns)
{
    const struct candidate *best = NULL;
    uint64_t max_model_ns = 0, max_other_ns = 0;

    hash_for_each (candidate, candidates) {
        if (!is_convincing(candidate, span_ns))
            continue;
        if (runs_model(candidate))
            max_model_ns = max_u64(max_model_ns, candidate->covered_ns);
        else
            max_other_ns = max_u64(max_other_ns, candidate->covered_ns);
    }
    bool wants_model = max_model_ns > max_other_ns / MINOR_DIVISOR;
    uint64_t max_ns = wants_model ? max_model_ns : max_other_ns;

    hash_for_each (candidate, candidates)
        if (is_convincing(candidate, span_ns) && runs_model(candidate) == wants_model &&
            4 * candidate->covered_ns >= max_ns && (!best || is_better(candidate, best)))
            best = candidate;
    return best;
}

/*
 * The time that the Python stacks span. This leaves out the interpreter's start-up and exit, which
 * can take seconds on a busy machine.
 */
static uint64_t python_span_ns(const struct loop_sample *samples, size_t count)
{
    const struct loop_sample *first = samples, *last = samples + count - 1;

    while (first < last && !first->stack)
        first++;
    while (last > first && !last->stack)
        last--;
    return sub_sat(last->period.end_ns, first->period.end_ns);
}

static bool infer_python_loop(const struct loop_sample *samples, size_t count,
                              struct inferred_loop *loop)
{
    struct candidate *candidates = find_candidates(samples, count);
    size_t measured = 0;

    hash_for_each (candidate, candidates)
        choose_lines(candidate);
    for (size_t i = 0; i < count; i++)
        count_sample_for_candidates(candidates, &samples[i]);
    HASH_SORT(candidates, compare_outermost_first); /* NOLINT(clang-analyzer-*): uthash's list */
    hash_for_each (candidate, candidates)
        if (candidate->jumps.count >= MIN_ITERATIONS &&
            2 * candidate->excluded_samples < candidate->samples && measured++ < MAX_CANDIDATES)
            measure_iterations(candidate, samples, count);
    const struct candidate *best = choose_candidate(candidates, python_span_ns(samples, count));

    if (best) {
        *loop = best->loop;
        loop->method = calls_compiled_code(best) ? METHOD_JITTED_LOOP : METHOD_PYTHON_LOOP;
    }
    hash_destroy(candidates, candidate_destroy);
    return best != NULL;
}

/*
 * Whether the reads are separated by similar numbers of CPU samples. The intervals between the
 * reads are not compared, because waits for input vary.
 */
static bool has_regular_reads(const struct loop_sample *samples, size_t count)
{
    AUTO_FREE uint64_t *work = allocate(count + 1, sizeof(*work));
    size_t iterations = 0, regular = 0;

    for (size_t i = 0; i < count; i++) {
        if (samples[i].kind == SAMPLE_ON_CPU)
            work[iterations]++;
        else if (samples[i].kind == SAMPLE_OF_READ && work[iterations])
            iterations++;
    }
    uint64_t median = median_high(work, iterations);

    for (size_t i = 0; i < iterations; i++)
        if (2 * work[i] >= median && 2 * work[i] <= 3 * median)
            regular++;
    return iterations >= MANY_ITERATIONS && median > 1 &&
           iterations - regular <= iterations / MINOR_DIVISOR;
}

bool infer_loop(const struct loop_sample *samples, size_t count, struct inferred_loop *loop)
{
    *loop = (struct inferred_loop){.method = METHOD_REGULAR_READS};
    return count && (infer_python_loop(samples, count, loop) || has_regular_reads(samples, count));
}
