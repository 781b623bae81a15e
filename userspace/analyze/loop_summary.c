// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/loop_summary.h"

#include "base/hash.h"

#define MAX_NAMED_WAITS 4096 /* a loop may read a million files; any more lose their names */

#define MAX_STALLS 100000
#define SHORTEST_STALL_NS (100 * MICROSECOND)

/* The strings are interned, so their addresses identify them. */
struct wait_key {
    const char *syscall;
    const char *resource;
    uint64_t is_input;
};

struct wait_total {
    struct wait_key key;
    uint64_t blocked_ns;
    UT_hash_handle hh;
};

static void add_stall(struct loop_summary *summary, const struct segment *segment)
{
    struct segment *last = summary->stalls.count ? vector_last(&summary->stalls) : NULL;

    if (last && last->part == segment->part && last->period.end_ns == segment->period.start_ns) {
        struct period period = {last->period.start_ns, segment->period.end_ns};

        if (segment->lost_ns > summary->longest_in_stall_ns && (segment->python || !last->python)) {
            *last = *segment;
            summary->longest_in_stall_ns = segment->lost_ns;
        }
        last->period = period;
        return;
    }
    if (last && period_length(last->period) < SHORTEST_STALL_NS)
        summary->stalls.count--;
    if (summary->stalls.count < MAX_STALLS)
        vector_push(&summary->stalls, *segment);
    summary->longest_in_stall_ns = segment->lost_ns;
}

static void add_segments(struct loop_summary *summary, const struct step_detail *detail)
{
    for (size_t i = 0; i < detail->segments.count; i++) {
        const struct segment *segment = &detail->segments.items[i];

        blame_add(&summary->blames[segment->part], segment, i < detail->gap_segments);
        if (is_cause(segment->part) && segment->lost_ns)
            add_stall(summary, segment);
    }
}

static void forget_causes(struct loop_summary *summary)
{
    hash_destroy(summary->wait_totals, free);
    for (size_t part = 0; part < PARTS; part++)
        blame_deinit(&summary->blames[part]);
}

static bool is_among(struct step_numbers numbers, const struct step *step)
{
    return step->number >= numbers.first && step->number <= numbers.last;
}

void loop_summary_add(struct loop_summary *summary, struct step_numbers wanted,
                      const struct step *step, const struct step_detail *detail)
{
    bool begins_verdict =
        summary->steps.count &&
        vector_last(&summary->steps)->period.start_ns < summary->verdict_from_ns &&
        step->period.start_ns >= summary->verdict_from_ns;

    summary->has_rising_numbers =
        !summary->steps.count ||
        (summary->has_rising_numbers && step->number > vector_last(&summary->steps)->number);
    vector_push(&summary->steps, *step);
    if (!is_among(wanted, step))
        return;
    summary->has_warm_up |= summary->steps.count == 1;
    if (begins_verdict || (summary->wanted_steps == 1 && summary->has_warm_up)) {
        summary->uncounted_steps = summary->wanted_steps;
        forget_causes(summary);
    }
    summary->wanted_steps++;
    add_segments(summary, detail);
    summary->length_ns += period_length(step->period);
    summary->devices |= step->gpu.devices;
    vector_for_each (input, &detail->inputs.periods)
        period_set_add(&summary->inputs, *input);
    vector_for_each (wait, &detail->waits) {
        struct wait_key key = {wait->syscall, wait->resource, wait->is_input};
        const struct wait_total *known = hash_find(summary->wait_totals, key);

        if (!known && HASH_COUNT(summary->wait_totals) >= MAX_NAMED_WAITS)
            key.resource = NULL;
        hash_ensure(summary->wait_totals, key)->blocked_ns += wait->blocked_ns;
    }
}

static void add_to_gpu_totals(struct loop_totals *totals, const struct step_gpu *gpu,
                              uint64_t length_ns)
{
    totals->gpu_steps++;
    totals->gpu_length_ns += length_ns;
    totals->gpu_holes_ns += gpu->has_holes ? length_ns : 0;
    totals->gpu.kernels += gpu->kernels;
    totals->gpu.kernel_ns += gpu->kernel_ns;
    totals->gpu.collective_ns += gpu->collective_ns;
    totals->gpu.pageable_bytes += gpu->pageable_bytes;
    totals->gpu.busy_ns += gpu->busy_ns;
    totals->gpu.starved_ns += gpu->starved_ns;
    totals->gpu.syncs += gpu->syncs;
    totals->gpu.long_gaps_ns += gpu->long_gaps_ns;
}

static void add_to_totals(struct loop_totals *totals, const struct step *step)
{
    uint64_t length_ns = period_length(step->period);

    totals->steps++;
    totals->length_ns += length_ns;
    totals->input_ns += step->input_ns;
    totals->input_length_ns += step->has_input ? length_ns : 0;
    totals->gpu_wait_ns += step->gpu_wait_ns;
    if (step->has_gpu)
        add_to_gpu_totals(totals, &step->gpu, length_ns);
    for (size_t part = 0; part < PARTS; part++)
        totals->parts_ns[part] += step->parts_ns[part];
    for (size_t state = 0; state < THREAD_STATES; state++) {
        totals->input_state_ns[state] += step->input_state_ns[state];
        totals->work_state_ns[state] += step->work_state_ns[state];
    }
}

static int compare_waits(const void *left, const void *right)
{
    const struct step_wait *a = left, *b = right;

    return COMPARE(b->blocked_ns, a->blocked_ns);
}

void loop_summary_finish(struct loop_summary *summary, struct step_numbers wanted)
{
    struct loop_totals *totals = &summary->totals;
    AUTO_FREE uint64_t *lengths_ns = allocate(summary->steps.count, sizeof(*lengths_ns));
    size_t kept = 0;

    vector_for_each (step, &summary->steps)
        if (is_among(wanted, step))
            summary->steps.items[kept++] = *step;
    summary->steps.count = kept;
    for (const struct step *step = loop_summary_first_counted(summary);
         step < summary->steps.items + kept; step++) {
        lengths_ns[totals->steps] = period_length(step->period);
        add_to_totals(totals, step);
    }
    qsort(lengths_ns, totals->steps, sizeof(*lengths_ns), compare_u64);
    if (totals->steps)
        totals->median_ns =
            (lengths_ns[(totals->steps - 1) / 2] + lengths_ns[totals->steps / 2]) / 2;

    hash_for_each (total, summary->wait_totals)
        vector_push(&summary->waits, (struct step_wait){total->key.syscall, total->key.resource,
                                                        total->key.is_input, total->blocked_ns});
    hash_destroy(summary->wait_totals, free);
    vector_sort(&summary->waits, compare_waits);
    for (size_t part = 0; part < PARTS; part++)
        blame_finish(&summary->blames[part]);
}

void loop_summary_deinit(struct loop_summary *summary)
{
    vector_deinit(&summary->steps);
    period_set_deinit(&summary->inputs);
    vector_deinit(&summary->waits);
    vector_deinit(&summary->stalls);
    forget_causes(summary);
}

size_t loop_summary_seek(const struct loop_summary *summary, uint64_t time_ns)
{
    return vector_partition(&summary->steps, step, step->period.end_ns <= time_ns);
}

size_t loop_summary_step_at(const struct loop_summary *summary, uint64_t time_ns)
{
    size_t index = loop_summary_seek(summary, time_ns);

    return index < summary->steps.count && summary->steps.items[index].period.start_ns <= time_ns
               ? index
               : summary->steps.count;
}

/* By count and not by time, which one long warm-up step would decide. */
static size_t steps_overlapping(const struct loop_summary *a, const struct loop_summary *b)
{
    size_t count = 0;

    vector_for_each (step, &a->steps) {
        size_t i = loop_summary_seek(b, step->period.start_ns);

        count += i < b->steps.count && b->steps.items[i].period.start_ns < step->period.end_ns;
    }
    return count;
}

static bool outranks(const struct loop_summary *a, const struct loop_summary *b)
{
    if (a->loop->method != b->loop->method)
        return a->loop->method < b->loop->method;
    /* Two datasets on one thread: zipped, or one feeds the other and so is fetched more often. */
    return a->loop->thread == b->loop->thread &&
           (COMPARE(a->steps.count, b->steps.count) ?: COMPARE(a->loop->index, b->loop->index)) < 0;
}

bool loop_summary_is_shadowed_by(const struct loop_summary *summary,
                                 const struct loop_summary *other)
{
    return summary->loop->thread->pid == other->loop->thread->pid && outranks(other, summary) &&
           2 * steps_overlapping(summary, other) >= summary->steps.count;
}
