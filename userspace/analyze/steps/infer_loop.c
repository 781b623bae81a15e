// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/steps/infer_loop.h"

#include "base/hash.h"
#include "base/text.h"

#define LEAST_TURNS 5
#define LEAST_TURNS_UNHINTED 20
#define LEAST_WORK_BETWEEN_READS 2        /* samples */
#define LONGEST_ECHO_NS (3 * MILLISECOND) /* a call that is returning can look like a lap */
#define MAX_CANDIDATES 64

/* A frame that has gone round a loop. */
struct candidate {
    uint64_t key; /* its path */
    struct loop_guess guess;
    const struct frame *frame;
    size_t laps;
    size_t glimpses, samples, jitted_calls;
    size_t fetches; /* glimpses in which it was fetching */
    size_t fed;     /* in which a frame around it was, that laps too */
    uint32_t line;  /* at the last glimpse */
    bool calls_epoch;
    size_t turns;
    uint64_t covered_ns;
    UT_hash_handle hh;
};

static bool is_in_loop(struct turn_cutter *cutter, const struct loop_guess *guess,
                       const struct glimpse *glimpse)
{
    if (glimpse->stack->depth <= guess->depth)
        return false;
    const struct frame *frame = &glimpse->stack->frames[guess->depth];

    if (frame->path != guess->path)
        return false;
    /* A jump back to an earlier line shows a fetch that had been too quick to be seen. */
    if (cutter->is_inside && glimpse->lap == guess->depth + 1 && frame->line < guess->first_line)
        cutter->earlier_line = frame->line;
    return frame->line >= (cutter->earlier_line ?: guess->first_line) &&
           frame->line <= guess->last_line;
}

struct period cut_turn(struct turn_cutter *cutter, const struct loop_guess *guess,
                       const struct glimpse *glimpse)
{
    bool by_reads = guess->method == METHOD_REGULAR_READS;
    struct period turn = {0, 0};

    if (!by_reads && (!glimpse->stack || glimpse->stack->is_cut))
        return turn;
    /* A sample says only that the turn began since the last glimpse. */
    uint64_t now_ns = max_u64(glimpse->period.start_ns, cutter->seen_ns);
    if (glimpse->kind == GLIMPSE_SAMPLE && cutter->is_inside)
        now_ns -= (now_ns - cutter->seen_ns) / 2;
    bool is_inside = by_reads || is_in_loop(cutter, guess, glimpse);
    bool has_turned =
        by_reads ? glimpse->kind == GLIMPSE_READ : glimpse->lap && glimpse->lap <= guess->depth + 1;

    if (cutter->has_worked &&
        (!is_inside || (has_turned && now_ns - cutter->start_ns >= guess->shortest_ns))) {
        turn = (struct period){cutter->start_ns, is_inside ? now_ns : cutter->seen_ns};
        cutter->is_inside = cutter->has_worked = false;
    }
    if (!cutter->is_inside)
        cutter->start_ns = now_ns;
    cutter->is_inside = is_inside;
    cutter->seen_ns = max_u64(cutter->seen_ns, glimpse->period.end_ns);
    if (by_reads)
        cutter->has_worked |= glimpse->kind == GLIMPSE_SAMPLE;
    else if (is_inside && !is_fetching_at(glimpse->stack, guess->depth))
        cutter->has_worked |= glimpse->stack->frames[guess->depth].line >= guess->work_line;
    return turn;
}

static bool is_named_as_step(const char *function)
{
    return strstr(function, "step") || starts_with(function, "update") ||
           ((starts_with(function, "train") || starts_with(function, "fit")) &&
            strstr(function, "batch"));
}

/* `has_lapped` says that the frame, or one around it, has gone round since the last glimpse. */
static void observe(struct candidate *candidate, const struct glimpse *glimpse, bool has_lapped)
{
    struct loop_guess *guess = &candidate->guess;
    const struct frame *frame = &glimpse->stack->frames[guess->depth];
    const char *callee = frame == innermost(glimpse->stack) ? "" : frame[1].function;
    bool is_fetching = is_fetching_at(glimpse->stack, guess->depth);

    candidate->glimpses++;
    candidate->samples += glimpse->kind == GLIMPSE_SAMPLE;
    candidate->jitted_calls += glimpse->kind == GLIMPSE_JITTED;
    candidate->fetches += is_fetching;
    candidate->calls_epoch |= strstr(callee, "epoch") && !is_fetching;
    if (has_lapped && glimpse->lap == guess->depth + 1) {
        guess->first_line = (uint32_t)min_u64(guess->first_line, frame->line);
        guess->last_line =
            (uint32_t)max_u64(guess->last_line, max_u64(candidate->line, frame->line));
    }
    if (!is_fetching &&
        (is_named_as_step(callee) || (glimpse->kind == GLIMPSE_JITTED && !*callee)) &&
        candidate->laps && frame->line >= guess->first_line)
        guess->work_line = (uint32_t)min_u64(guess->work_line ?: UINT32_MAX, frame->line);
    if (!is_fetching && (!guess->anchor || frame->line == guess->work_line) &&
        frame->line >= guess->first_line)
        guess->anchor = glimpse->stack;
    candidate->line = frame->line;
}

static struct candidate *find_candidates(const struct glimpse *glimpses, size_t count)
{
    struct candidate *candidates = NULL;

    for (const struct glimpse *glimpse = glimpses; glimpse < glimpses + count; glimpse++) {
        if (!glimpse->stack || !glimpse->lap || glimpse->lap > glimpse->stack->depth)
            continue;
        const struct frame *frame = &glimpse->stack->frames[glimpse->lap - 1];
        struct candidate *candidate = hash_ensure(candidates, frame->path);

        candidate->laps++;
        candidate->frame = frame;
        candidate->guess = (struct loop_guess){METHOD_PYTHON_LOOP, frame->path,
                                               (size_t)glimpse->lap - 1, .first_line = UINT32_MAX};
    }
    for (const struct glimpse *glimpse = glimpses; glimpse < glimpses + count; glimpse++) {
        bool is_fed = false;

        for (size_t i = 0; glimpse->stack && i < glimpse->stack->depth; i++) {
            struct candidate *candidate = hash_find(candidates, glimpse->stack->frames[i].path);

            if (!candidate || candidate->guess.depth != i)
                continue;
            observe(candidate, glimpse, glimpse->lap && glimpse->lap <= i + 1);
            candidate->fed += is_fed;
            is_fed |= candidate->laps >= LEAST_TURNS && is_fetching_at(glimpse->stack, i);
        }
    }
    return candidates;
}

static void measure(struct candidate *candidate, const struct glimpse *glimpses, size_t count)
{
    AUTO_FREE uint64_t *lengths_ns = allocate(count, sizeof(*lengths_ns));
    struct turn_cutter cutter = {0};

    for (size_t i = 0; i < count; i++) {
        uint64_t length_ns = period_length(cut_turn(&cutter, &candidate->guess, &glimpses[i]));

        candidate->covered_ns += length_ns;
        if (length_ns)
            lengths_ns[candidate->turns++] = length_ns;
    }
    qsort(lengths_ns, candidate->turns, sizeof(*lengths_ns), compare_u64);
    /* JAX's dispatch runs ahead, so its turns really are short. */
    if (candidate->turns > candidate->jitted_calls)
        candidate->guess.shortest_ns =
            min_u64(lengths_ns[candidate->turns / 4] / 4, LONGEST_ECHO_NS);
}

static int score(const struct candidate *candidate)
{
    const char *function = candidate->frame->function;

    return 2 * (candidate->guess.work_line > 0) + (candidate->fetches > 0) +
           (!is_named_as_step(function) &&
            (strstr(function, "epoch") || strstr(function, "train"))) -
           2 * candidate->calls_epoch;
}

static bool is_plausible(const struct candidate *candidate)
{
    return candidate->laps >= LEAST_TURNS && 2 * candidate->fed < candidate->glimpses &&
           (candidate->frame->is_users || candidate->jitted_calls >= candidate->laps);
}

static bool is_convincing(const struct candidate *candidate, uint64_t span_ns)
{
    /* A loop that turns faster than we look at it has turns that we miss. */
    if (candidate->turns < LEAST_TURNS || (candidate->jitted_calls < candidate->turns &&
                                           2 * candidate->glimpses < 3 * candidate->turns))
        return false;
    if (!candidate->guess.work_line && 2 * candidate->samples < candidate->turns)
        return false; /* it only polls, or passes things on */
    /* With nothing else to go by, it must be most of the run. */
    return score(candidate) > 0 ||
           (candidate->turns >= LEAST_TURNS_UNHINTED && 2 * candidate->covered_ns >= span_ns);
}

static int compare_outermost_first(const struct candidate *a, const struct candidate *b)
{
    return COMPARE(a->guess.depth, b->guess.depth) ?: COMPARE(b->laps, a->laps);
}

static bool guess_python_loop(const struct glimpse *glimpses, size_t count,
                              struct loop_guess *guess)
{
    struct candidate *candidates = find_candidates(glimpses, count);
    const struct candidate *best = NULL;
    uint64_t span_ns = excess(glimpses[count - 1].period.end_ns, glimpses[0].period.end_ns);
    uint64_t most_covered_ns = 0;
    size_t measured = 0;

    HASH_SORT(candidates,
              compare_outermost_first); /* NOLINT(clang-analyzer-*): it loses uthash's list */
    hash_for_each (candidate, candidates) {
        if (is_plausible(candidate) && measured++ < MAX_CANDIDATES)
            measure(candidate, glimpses, count);
        if (is_convincing(candidate, span_ns))
            most_covered_ns = max_u64(most_covered_ns, candidate->covered_ns);
    }
    hash_for_each (candidate, candidates)
        if (is_convincing(candidate, span_ns) && 4 * candidate->covered_ns >= most_covered_ns &&
            (!best || score(candidate) > score(best)))
            best = candidate;
    if (best) {
        *guess = best->guess;
        guess->method = best->jitted_calls >= best->turns ? METHOD_JITTED_LOOP : METHOD_PYTHON_LOOP;
    }
    hash_destroy(candidates, free);
    return best != NULL;
}

/* Waits for input vary, so it is the work between them that must be regular. */
static bool has_regular_reads(const struct glimpse *glimpses, size_t count)
{
    AUTO_FREE uint64_t *work = allocate(count + 1, sizeof(*work));
    size_t turns = 0, regular = 0;

    for (size_t i = 0; i < count; i++) {
        work[turns] += glimpses[i].kind == GLIMPSE_SAMPLE;
        turns += glimpses[i].kind == GLIMPSE_READ && work[turns];
    }
    qsort(work, turns, sizeof(*work), compare_u64);
    uint64_t median = work[turns / 2];

    for (size_t i = 0; i < turns; i++)
        regular += 2 * work[i] >= median && 2 * work[i] <= 3 * median;
    return turns >= LEAST_TURNS_UNHINTED && median >= LEAST_WORK_BETWEEN_READS &&
           10 * regular >= 9 * turns;
}

bool guess_loop(const struct glimpse *glimpses, size_t count, struct loop_guess *guess)
{
    *guess = (struct loop_guess){METHOD_REGULAR_READS};
    return count &&
           (guess_python_loop(glimpses, count, guess) || has_regular_reads(glimpses, count));
}
