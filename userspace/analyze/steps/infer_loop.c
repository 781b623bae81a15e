// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/steps/infer_loop.h"

#include "analyze/window/thread_window.h"
#include "base/hash.h"
#include "base/stats.h"

/* With fewer, and no other sign, a loop may as well be one of epochs or of set-up. */
#define MANY_ITERATIONS 20
#define MAX_CANDIDATES 64

/* A frame went back from one line to another. */
struct jump {
    uint32_t to_line, from_line;
    uint64_t time_ns;
};

/* A frame that has gone round a loop. */
struct candidate {
    uint64_t key;
    struct inferred_loop guess;
    size_t depth;
    VECTOR(struct jump) jumps;
    uint32_t line; /* at the last sample */
    size_t samples, cpu_samples, jitted_calls, model_samples, training_samples;
    size_t step_samples; /* in a call that may be the step's work */
    size_t fetches;      /* samples in which it was fetching */
    size_t excluded;     /* in which a loop around it was, or it was inside a model or the like */
    const struct stack *fetch, *step_in_fetch; /* the last such sample, and that in a likely step */
    bool calls_epoch;
    uint64_t complete_until_ns; /* when its first few jumps were over */
    uint32_t lowest_line;       /* of those that it fetched at, or was at since then */
    size_t iterations;
    uint64_t covered_ns;
    UT_hash_handle hh;
};

static void candidate_destroy(struct candidate *candidate)
{
    vector_deinit(&candidate->jumps);
    free(candidate);
}

/* Not the whole path from the root, which a deep stack lacks. */
static uint64_t key_of_frame(const struct stack *stack, size_t index)
{
    return hash_mix(stack->frames[index].id, index ? frame_line_id(&stack->frames[index - 1]) : 0);
}

/* The innermost, since a recursion may lead to the loop. The stack's depth if it has none. */
static size_t find_frame(const struct stack *stack, uint64_t key)
{
    for (size_t index = stack->depth; index--;)
        if (key_of_frame(stack, index) == key)
            return index;
    return stack->depth;
}

static bool is_in_loop(struct iteration_cutter *cutter, const struct inferred_loop *guess,
                       const struct loop_sample *sample, size_t index)
{
    if (index == sample->stack->depth)
        return false;
    uint32_t line = sample->stack->frames[index].line;

    /* A jump back to an earlier line shows a fetch that had been too quick to be seen. */
    if (cutter->is_inside && sample->loop_frame == index + 1 && line < guess->first_line)
        cutter->earlier_line = line;
    return line >= (cutter->earlier_line ?: guess->first_line) && line <= guess->last_line;
}

uint64_t time_of_change(const struct loop_sample *sample, uint64_t seen_ns)
{
    uint64_t now_ns = max_u64(sample->period.start_ns, seen_ns);

    if (sample->kind != SAMPLE_ON_CPU)
        return now_ns;
    return now_ns - min_u64(now_ns - seen_ns, SAMPLE_REACH_NS) / 2;
}

struct period cut_iteration(struct iteration_cutter *cutter, const struct inferred_loop *guess,
                            const struct loop_sample *sample)
{
    const struct stack *stack = sample->stack;
    bool by_reads = guess->method == METHOD_REGULAR_READS;
    size_t index = stack && !by_reads ? find_frame(stack, guess->frame_key) : 0;
    struct period iteration = {0, 0};

    if (!by_reads && (!stack || (index == stack->depth && stack->is_partial)))
        return iteration;
    uint64_t now_ns = cutter->is_inside ? time_of_change(sample, cutter->seen_ns)
                                        : max_u64(sample->period.start_ns, cutter->seen_ns);
    bool is_inside = by_reads || is_in_loop(cutter, guess, sample, index);
    bool has_gone_round = by_reads ? sample->kind == SAMPLE_OF_READ
                                   : sample->loop_frame && sample->loop_frame <= index + 1;

    /* Deep stacks are sampled seldom, so a whole turn's work may fall between two samples. */
    if (!by_reads && has_gone_round && cutter->is_inside && !guess->work_line &&
        sub_sat(sample->period.start_ns, cutter->seen_ns) > 3 * BRIEF_NS)
        cutter->has_worked = true;
    if (cutter->has_worked &&
        (!is_inside || (has_gone_round && now_ns - cutter->start_ns >= guess->shortest_ns))) {
        iteration = (struct period){cutter->start_ns, is_inside ? now_ns : cutter->seen_ns};
        cutter->is_inside = cutter->has_worked = false;
    }
    if (!cutter->is_inside)
        cutter->start_ns = now_ns;
    cutter->is_inside = is_inside;
    cutter->seen_ns = max_u64(cutter->seen_ns, sample->period.end_ns);
    if (by_reads)
        cutter->has_worked |= sample->kind == SAMPLE_ON_CPU;
    else if (is_inside && (guess->works_in_iterator || !fetch_evidence_at(stack, index)))
        cutter->has_worked |= stack->frames[index].line >= guess->work_line;
    return iteration;
}

/* Not a loop over layers, one inside a loader or a compiler, or a dispatcher's over its tasks. */
static bool may_hold_steps(const struct stack *stack, size_t index)
{
    if (!stack->frames[index].file || stack->frames[index].role == FRAME_WAIT ||
        stack->is_in_worker)
        return false;
    for (size_t i = 0; i <= index; i++) {
        enum activity activity = stack->frames[i].activity;

        /* A process that multiprocessing starts, or a pool's, has the transport's frames on top. */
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
        last = stack ?: last;
    }
    return candidates;
}

/* One function may run several loops, one below the other. Keeps the jumps of the longest. */
static void choose_lines(struct candidate *candidate)
{
    const struct jump *jumps = candidate->jumps.items;
    size_t count = candidate->jumps.count, first = 0, most = 0;
    AUTO_FREE uint32_t *lowest_from = allocate(count + 1, sizeof(*lowest_from));
    uint32_t highest = 0;
    uint64_t longest_ns = 0;

    lowest_from[count] = UINT32_MAX;
    for (size_t i = count; i--;)
        lowest_from[i] = (uint32_t)min_u64(lowest_from[i + 1], jumps[i].to_line);
    for (size_t i = 0; i < count; i++) {
        highest = (uint32_t)max_u64(highest, jumps[i].from_line);
        /* A few jumps are no loop of their own, only the edge of this one. */
        if (i + 1 < count && (highest >= lowest_from[i + 1] || i + 1 - first < MIN_ITERATIONS ||
                              count - i <= MIN_ITERATIONS))
            continue;
        if (jumps[i].time_ns - jumps[first].time_ns >= longest_ns) {
            longest_ns = jumps[i].time_ns - jumps[first].time_ns;
            most = i + 1 - first;
            candidate->complete_until_ns = jumps[min_u64(first + MIN_ITERATIONS, i)].time_ns;
            candidate->guess = (struct inferred_loop){.method = METHOD_PYTHON_LOOP,
                                                      .frame_key = candidate->key,
                                                      .first_line = lowest_from[first],
                                                      .last_line = highest};
        }
        first = i + 1;
    }
    candidate->jumps.count = most;
}

static void observe(struct candidate *candidate, const struct loop_sample *sample, size_t index)
{
    struct inferred_loop *guess = &candidate->guess;
    const struct stack *stack = sample->stack;
    const struct frame *frame = &stack->frames[index];
    const struct frame *callee = frame == innermost(stack) ? NULL : frame + 1;

    candidate->samples++;
    candidate->cpu_samples += sample->kind == SAMPLE_ON_CPU;
    candidate->jitted_calls += sample->kind == SAMPLE_JITTED;
    candidate->model_samples += (stack->activities & MODEL_ACTIVITIES) != 0;
    candidate->training_samples += (stack->activities & TRAINING_ACTIVITIES) != 0;
    if (sample->period.end_ns >= candidate->complete_until_ns || fetch_evidence_at(stack, index))
        candidate->lowest_line =
            (uint32_t)min_u64(candidate->lowest_line ?: UINT32_MAX, frame->line);
    if (fetch_evidence_at(stack, index)) {
        candidate->fetches++;
        candidate->fetch = stack;
        if (stack->depth > index + 2 && stack->frames[index + 2].role == FRAME_GUESSED_STEP)
            candidate->step_in_fetch = stack;
        return;
    }
    candidate->calls_epoch |= callee && callee->role == FRAME_GUESSED_EPOCH;
    if (callee ? callee->role == FRAME_GUESSED_STEP : sample->kind == SAMPLE_JITTED) {
        guess->work_line = (uint32_t)min_u64(guess->work_line ?: UINT32_MAX, frame->line);
        candidate->step_samples++;
    }
    if (!guess->anchor || frame->line == guess->work_line)
        guess->anchor = stack;
}

static void observe_all(struct candidate *candidates, const struct loop_sample *sample)
{
    bool is_fed = false;

    for (size_t i = 0; sample->stack && i < sample->stack->depth; i++) {
        struct candidate *candidate = hash_find(candidates, key_of_frame(sample->stack, i));
        uint32_t line = sample->stack->frames[i].line;

        if (!candidate || line < candidate->guess.first_line || line > candidate->guess.last_line)
            continue;
        observe(candidate, sample, i);
        candidate->excluded += is_fed || !may_hold_steps(sample->stack, i);
        /* An iterator that runs the model, as a pipeline's does, is more than input. */
        is_fed |= candidate->jumps.count >= MIN_ITERATIONS && fetch_evidence_at(sample->stack, i) &&
                  !(sample->stack->activities & MODEL_ACTIVITIES);
    }
}

static void measure(struct candidate *candidate, const struct loop_sample *samples, size_t count)
{
    AUTO_FREE uint64_t *lengths_ns = allocate(count, sizeof(*lengths_ns));
    struct iteration_cutter cutter = {0};

    /* Lines that it soon left for good were a short loop of set-up, just above this one. */
    if (candidate->jumps.count >= MANY_ITERATIONS)
        candidate->guess.first_line = candidate->lowest_line;
    /* A loop that does next to nothing with what it gets is driving a generator that does the work.
     */
    if (candidate->samples - candidate->fetches < candidate->jumps.count / 4 &&
        candidate->fetches) {
        candidate->guess.works_in_iterator = true;
        candidate->guess.anchor = candidate->step_in_fetch ?: candidate->fetch;
        candidate->step_samples = candidate->fetches = 0;
    }
    /* A call that is seldom seen, such as a progress bar's update, is not the step's work. */
    if (candidate->step_samples < candidate->jumps.count / MINOR_DIVISOR)
        candidate->guess.work_line = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t length_ns = period_length(cut_iteration(&cutter, &candidate->guess, &samples[i]));

        candidate->covered_ns += length_ns;
        if (length_ns)
            lengths_ns[candidate->iterations++] = length_ns;
    }
    qsort(lengths_ns, candidate->iterations, sizeof(*lengths_ns), compare_u64);
    /*
     * A call that is just returning can look like a new iteration. But JAX's dispatch runs ahead,
     * so its iterations really are short.
     */
    if (candidate->iterations > candidate->jitted_calls)
        candidate->guess.shortest_ns =
            min_u64(lengths_ns[candidate->iterations / 4] / 4, 3 * BRIEF_NS);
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

/* Of nested loops, the steps' calls the work itself, and fetches what that works on. */
static int score(const struct candidate *candidate)
{
    return 2 * (candidate->guess.work_line > 0) + (candidate->fetches > 0) -
           2 * candidate->calls_epoch;
}

/*
 * In a loop that is faster than the sampling, nearly every sample begins a new iteration. So some
 * samples must fall in an iteration that already has one. Few can if the CPU is seldom sampled.
 */
static bool is_undersampled(const struct candidate *candidate)
{
    size_t extra_samples = sub_sat(candidate->samples, candidate->iterations);
    size_t expected = max_u64(candidate->cpu_samples, candidate->iterations / 4);

    return 2 * extra_samples < min_u64(expected, candidate->iterations);
}

static bool is_convincing(const struct candidate *candidate, uint64_t span_ns)
{
    if (candidate->iterations < MIN_ITERATIONS)
        return false;
    if (calls_compiled_code(candidate))
        return true;
    if (is_undersampled(candidate))
        return false;
    if (!candidate->guess.work_line && 2 * candidate->cpu_samples < candidate->iterations)
        return false; /* it only polls, or passes things on */
    return runs_model(candidate) || score(candidate) > 0 ||
           (candidate->iterations >= MANY_ITERATIONS && 4 * candidate->covered_ns >= span_ns);
}

/* `outer` came first. Only training has epochs, so the outermost loop of inference is its batches.
 */
static bool is_better(const struct candidate *inner, const struct candidate *outer)
{
    bool is_inference = outer->model_samples > outer->samples / 2 && !outer->training_samples;

    if (is_inference && !inner->fetches)
        return false;
    if (score(inner) != score(outer))
        return score(inner) > score(outer);
    if (inner->depth == outer->depth)
        return inner->covered_ns > outer->covered_ns;
    return !is_inference && !outer->fetches && outer->iterations < MANY_ITERATIONS &&
           inner->iterations >= MANY_ITERATIONS && 2 * inner->covered_ns > outer->covered_ns;
}

static int compare_outermost_first(const struct candidate *a, const struct candidate *b)
{
    if (a->depth != b->depth)
        return COMPARE(a->depth, b->depth);
    return COMPARE(b->jumps.count, a->jumps.count);
}

/* The loops that run the model come first, and of those the ones that cover most of the time. */
static const struct candidate *choose(struct candidate *candidates, uint64_t span_ns)
{
    const struct candidate *best = NULL;
    uint64_t max_ns[2] = {0}; /* by whether it runs the model */

    hash_for_each (candidate, candidates)
        if (is_convincing(candidate, span_ns))
            max_ns[runs_model(candidate)] =
                max_u64(max_ns[runs_model(candidate)], candidate->covered_ns);
    bool wants_model = max_ns[true] > max_ns[false] / MINOR_DIVISOR;

    hash_for_each (candidate, candidates)
        if (is_convincing(candidate, span_ns) && runs_model(candidate) == wants_model &&
            4 * candidate->covered_ns >= max_ns[wants_model] &&
            (!best || is_better(candidate, best)))
            best = candidate;
    return best;
}

/* Less the interpreter's own start and exit, which can take seconds on a busy machine. */
static uint64_t python_span_ns(const struct loop_sample *samples, size_t count)
{
    const struct loop_sample *first = samples, *last = samples + count - 1;

    while (first < last && !first->stack)
        first++;
    while (last > first && !last->stack)
        last--;
    return sub_sat(last->period.end_ns, first->period.end_ns);
}

static bool guess_python_loop(const struct loop_sample *samples, size_t count,
                              struct inferred_loop *guess)
{
    struct candidate *candidates = find_candidates(samples, count);
    size_t measured = 0;

    hash_for_each (candidate, candidates)
        choose_lines(candidate);
    for (size_t i = 0; i < count; i++)
        observe_all(candidates, &samples[i]);
    HASH_SORT(candidates, compare_outermost_first); /* NOLINT(clang-analyzer-*): uthash's list */
    hash_for_each (candidate, candidates)
        if (candidate->jumps.count >= MIN_ITERATIONS &&
            2 * candidate->excluded < candidate->samples && measured++ < MAX_CANDIDATES)
            measure(candidate, samples, count);
    const struct candidate *best = choose(candidates, python_span_ns(samples, count));

    if (best) {
        *guess = best->guess;
        guess->method = calls_compiled_code(best) ? METHOD_JITTED_LOOP : METHOD_PYTHON_LOOP;
    }
    hash_destroy(candidates, candidate_destroy);
    return best != NULL;
}

/* Waits for input vary, so it is the work between them that must be regular. */
static bool has_regular_reads(const struct loop_sample *samples, size_t count)
{
    AUTO_FREE uint64_t *work = allocate(count + 1, sizeof(*work));
    size_t iterations = 0, regular = 0;

    for (size_t i = 0; i < count; i++) {
        work[iterations] += samples[i].kind == SAMPLE_ON_CPU;
        iterations += samples[i].kind == SAMPLE_OF_READ && work[iterations];
    }
    uint64_t median = median_high(work, iterations);

    for (size_t i = 0; i < iterations; i++)
        regular += 2 * work[i] >= median && 2 * work[i] <= 3 * median;
    return iterations >= MANY_ITERATIONS && median > 1 &&
           iterations - regular <= iterations / MINOR_DIVISOR;
}

bool infer_loop(const struct loop_sample *samples, size_t count, struct inferred_loop *guess)
{
    *guess = (struct inferred_loop){.method = METHOD_REGULAR_READS};
    return count && (guess_python_loop(samples, count, guess) || has_regular_reads(samples, count));
}
