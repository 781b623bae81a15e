// SPDX-License-Identifier: BSD-2-Clause
/* Accumulates a loop's steps, separates its warm-up, and computes its totals. */
#include "analyze/loops/loop_summary.h"

#include "analyze/replay/replay.h"
#include "base/hash.h"
#include "base/stats.h"

/*
 * A loop may read a million files. Once this many distinct waits are known, new ones are summed
 * without their file names.
 */
#define MAX_NAMED_WAITS 4096

/* Early steps may compile, meet new shapes, tune, or record CUDA graphs. */
#define MAX_WARM_UP_STEPS 5
#define MAX_STALLS 100000
#define MIN_KEPT_STALL_NS (100 * MICROSECOND)

const char *const verdict_keys[VERDICT_KINDS] = {
    [VERDICT_OK] = "ok",     [VERDICT_UNSURE] = "unsure", [VERDICT_STALLS] = "stalls",
    [VERDICT_SLOW] = "slow", [VERDICT_HANG] = "hang",
};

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

/*
 * Extends the last stall if the segment adjoins it and has its category, or else starts a new one.
 */
static void add_stall(struct loop_summary *summary, const struct segment *segment)
{
    struct segment *last = summary->stalls.count ? vector_last(&summary->stalls) : NULL;

    if (last && last->category == segment->category &&
        last->period.end_ns == segment->period.start_ns) {
        struct period period = {.start_ns = last->period.start_ns,
                                .end_ns = segment->period.end_ns};

        if (segment->lost_ns > summary->longest_in_stall_ns && (segment->python || !last->python)) {
            *last = *segment;
            summary->longest_in_stall_ns = segment->lost_ns;
        }
        last->period = period;
        return;
    }
    if (last && period_length(last->period) < MIN_KEPT_STALL_NS)
        summary->stalls.count--;
    if (summary->stalls.count < MAX_STALLS)
        vector_push(&summary->stalls, *segment);
    summary->longest_in_stall_ns = segment->lost_ns;
}

static void add_segments(struct loop_summary *summary, const struct step_detail *detail)
{
    for (size_t i = 0; i < detail->segments.count; i++) {
        const struct segment *segment = &detail->segments.items[i];

        cause_totals_add(&summary->by_category[segment->category], segment,
                         i < detail->gap_segments);
        /* Starting workers and handing over batches count as input too. */
        summary->activities_ns[segment->is_input ? ACTIVITY_INPUT : segment->activity] +=
            period_length(segment->period);
        if (i < detail->gap_segments && segment->marked == ACTIVITY_INPUT && segment->is_input)
            period_set_add(&summary->inputs, segment->period);
        if (segment->category == CATEGORY_COMPUTE)
            summary->compute_ns[segment->activity] += segment->lost_ns;
        if (segment->category == CATEGORY_COMPUTE && segment->state == PATH_PAGE_FAULTS)
            summary->compute_faults_ns += segment->lost_ns;
        unnamed_compute_add(&summary->unnamed, summary->loop->thread, segment);
        if (is_cause(segment->category) && segment->lost_ns)
            add_stall(summary, segment);
    }
}

static void discard_segment_totals(struct loop_summary *summary)
{
    hash_destroy(summary->wait_totals, free);
    for (size_t category = 0; category < CATEGORY_COUNT; category++)
        cause_totals_deinit(&summary->by_category[category]);
    step_groups_deinit(&summary->groups);
    unnamed_compute_deinit(&summary->unnamed);
    summary->compute_faults_ns = 0;
    vector_deinit(&summary->device_times);
    memset(summary->activities_ns, 0, sizeof(summary->activities_ns));
    memset(summary->compute_ns, 0, sizeof(summary->compute_ns));
}

/* Whether a step was long because of set-up work such as compiling, and not for lack of input. */
static bool was_setting_up(const struct step *step, const struct step *next)
{
    static const enum category categories[] = {CATEGORY_COMPUTE,       CATEGORY_COMPILE,
                                               CATEGORY_LAUNCH_BOUND,  CATEGORY_GPU_SYNC,
                                               CATEGORY_GPU_ALLOCATOR, CATEGORY_GPU_BUSY};
    uint64_t time_ns = 0;

    for (size_t i = 0; i < ARRAY_LENGTH(categories); i++)
        time_ns += step_category_ns(step, categories[i]);
    return time_ns >= STALL_NS && time_ns > step_whole_ns(step) / 2 &&
           is_stall(time_ns, step_whole_ns(next));
}

/*
 * Whether the steps before `step` are warm-up. The loop's first step is always warm-up. So is an
 * early step that was setting up, together with all the steps before it.
 */
static bool ends_warm_up(const struct loop_summary *summary, const struct step *step)
{
    if (!summary->has_warm_up || !summary->wanted_steps)
        return false;
    return summary->wanted_steps == 1 || (summary->wanted_steps <= MAX_WARM_UP_STEPS &&
                                          was_setting_up(vector_last(&summary->steps) - 1, step));
}

static void save_warm_up(struct loop_summary *summary)
{
    if (!summary->warm_up)
        summary->warm_up = allocate(CATEGORY_COUNT, sizeof(*summary->warm_up));
    summary->warm_up_steps = summary->wanted_steps;
    for (size_t category = 0; category < CATEGORY_COUNT; category++)
        cause_totals_merge(&summary->warm_up[category], &summary->by_category[category]);
}

static void add_device_times(struct loop_summary *summary, const device_time_list *times)
{
    vector_for_each (time, times) {
        struct device_time *known = NULL;

        vector_for_each (each, &summary->device_times)
            if (each->device == time->device)
                known = each;
        if (known)
            known->busy_ns += time->busy_ns;
        else
            vector_push(&summary->device_times, *time);
    }
}

uint64_t loop_summary_move(struct loop_summary *summary, struct step *step, enum category from,
                           enum category to, uint64_t time_ns)
{
    uint64_t gap_ns = min_u64(time_ns, step->gap.categories_ns[from]);
    uint64_t moved_ns = min_u64(time_ns, step_category_ns(step, from));

    step->gap.categories_ns[from] -= gap_ns;
    step->gap.categories_ns[to] += gap_ns;
    step->categories_ns[from] -= moved_ns - gap_ns;
    step->categories_ns[to] += moved_ns - gap_ns;
    if (step < loop_summary_first_counted(summary))
        return moved_ns;
    summary->totals.categories_ns[from] -= moved_ns;
    summary->totals.categories_ns[to] += moved_ns;
    summary->by_category[from].lost_ns = sub_sat(summary->by_category[from].lost_ns, moved_ns);
    summary->by_category[to].lost_ns += moved_ns;
    summary->by_category[to].between_steps_ns += gap_ns;
    return moved_ns;
}

void loop_summary_move_activity(struct loop_summary *summary, enum activity activity,
                                enum category category, uint64_t time_ns)
{
    time_ns =
        min_u64(time_ns, min_u64(summary->compute_ns[activity], summary->activities_ns[activity]));
    summary->compute_ns[activity] -= time_ns;
    if (category != CATEGORY_EVALUATION)
        return;
    summary->activities_ns[activity] -= time_ns;
    summary->activities_ns[ACTIVITY_EVALUATION] += time_ns;
}

static bool is_wanted(struct step_numbers numbers, const struct step *step)
{
    return step->number >= numbers.first && step->number <= numbers.last;
}

void loop_summary_add(struct loop_summary *summary, struct step_numbers wanted,
                      const struct step *step, const struct step_detail *detail)
{
    bool reaches_verdict_start =
        summary->steps.count &&
        vector_last(&summary->steps)->period.start_ns < summary->verdict_from_ns &&
        step->period.start_ns >= summary->verdict_from_ns;

    summary->has_rising_numbers =
        !summary->steps.count ||
        (summary->has_rising_numbers && step->number > vector_last(&summary->steps)->number);
    vector_push(&summary->steps, *step);
    summary->found_period = loop_summary_period(summary);
    if (!is_wanted(wanted, step))
        return;
    summary->has_warm_up |= summary->steps.count == 1;
    if (reaches_verdict_start || ends_warm_up(summary, step)) {
        if (ends_warm_up(summary, step))
            save_warm_up(summary);
        summary->uncounted_steps = summary->wanted_steps;
        discard_segment_totals(summary);
    }
    summary->wanted_steps++;
    add_segments(summary, detail);
    step_groups_add(&summary->groups, summary->loop->thread, step, detail);
    summary->length_ns += period_length(step->period);
    summary->devices |= step->gpu.devices;
    add_device_times(summary, &detail->device_times);
    vector_for_each (input, &detail->inputs.periods)
        period_set_add(&summary->inputs, *input);
    vector_for_each (wait, &detail->waits) {
        struct wait_key key = {
            .syscall = wait->syscall,
            .resource = wait->resource,
            .is_input = wait->is_input,
        };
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
    totals->gpu_incomplete_ns += gpu->has_lost_records ? length_ns : 0;
    totals->gpu.kernels += gpu->kernels;
    totals->gpu.kernel_ns += gpu->kernel_ns;
    totals->gpu.collective_ns += gpu->collective_ns;
    totals->gpu.pageable_bytes += gpu->pageable_bytes;
    totals->gpu.pinned_bytes += gpu->pinned_bytes;
    totals->gpu.pinned_ns += gpu->pinned_ns;
    totals->gpu.messages += gpu->messages;
    totals->gpu.named_messages += gpu->named_messages;
    totals->gpu.message_wait_ns += gpu->message_wait_ns;
    totals->gpu.allocations += gpu->allocations;
    totals->gpu.failed_allocations += gpu->failed_allocations;
    totals->gpu.queued_ns += gpu->queued_ns;
    totals->gpu.queued_in_graphs_ns += gpu->queued_in_graphs_ns;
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
    totals->whole_ns += step_whole_ns(step);
    totals->input_ns += step_input_ns(step);
    totals->input_length_ns += step->has_input ? step_whole_ns(step) : 0;
    totals->gpu_wait_ns += step->gpu_wait_ns;
    if (step->has_gpu)
        add_to_gpu_totals(totals, &step->gpu, length_ns);
    for (size_t category = 0; category < CATEGORY_COUNT; category++)
        totals->categories_ns[category] += step_category_ns(step, category);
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
        if (is_wanted(wanted, step))
            summary->steps.items[kept++] = *step;
    summary->steps.count = kept;
    for (const struct step *step = loop_summary_first_counted(summary);
         step < summary->steps.items + kept; step++) {
        lengths_ns[totals->steps] = period_length(step->period);
        add_to_totals(totals, step);
    }
    totals->median_ns = median_u64(lengths_ns, totals->steps);
    for (size_t i = 0; i < totals->steps; i++)
        lengths_ns[i] = step_whole_ns(&loop_summary_first_counted(summary)[i]);
    totals->whole_median_ns = median_u64(lengths_ns, totals->steps);

    for (size_t category = 0; summary->warm_up && category < CATEGORY_COUNT; category++)
        cause_totals_finish(&summary->warm_up[category]);
    hash_for_each (total, summary->wait_totals) {
        struct step_wait wait = {
            .syscall = total->key.syscall,
            .resource = total->key.resource,
            .is_input = total->key.is_input,
            .blocked_ns = total->blocked_ns,
        };

        vector_push(&summary->waits, wait);
    }
    hash_destroy(summary->wait_totals, free);
    vector_sort(&summary->waits, compare_waits);
}

void loop_summary_deinit(struct loop_summary *summary)
{
    vector_deinit(&summary->steps);
    period_set_deinit(&summary->inputs);
    vector_deinit(&summary->waits);
    vector_deinit(&summary->stalls);
    discard_segment_totals(summary);
    for (size_t category = 0; summary->warm_up && category < CATEGORY_COUNT; category++)
        cause_totals_deinit(&summary->warm_up[category]);
    free(summary->warm_up);
    step_group_deinit(&summary->compute);
    extra_code_deinit(&summary->slow_code);
    extra_code_deinit(&summary->growing_code);
    extra_code_deinit(&summary->outside_model);
    replay_destroy(summary->replay);
    if (summary->work_log)
        work_log_deinit(summary->work_log);
    free(summary->work_log);
}

void loop_list_keep(loop_list *loops, const bool *is_kept)
{
    size_t kept = 0;

    for (size_t i = 0; i < loops->count; i++) {
        if (is_kept[i])
            loops->items[kept++] = loops->items[i];
        else
            loop_summary_deinit(&loops->items[i]);
    }
    loops->count = kept;
}

uint64_t loop_summary_covered_ns(const struct loop_summary *summary)
{
    uint64_t time_ns = summary->timed.whole_ns;

    vector_for_each (step, &summary->steps)
        time_ns += step_whole_ns(step);
    return time_ns;
}

uint64_t loop_summary_warm_up_ns(const struct loop_summary *summary)
{
    uint64_t time_ns = 0;

    for (size_t i = 0; i < summary->warm_up_steps; i++)
        time_ns += step_whole_ns(&summary->steps.items[i]);
    return time_ns;
}

size_t loop_summary_seek(const struct loop_summary *summary, uint64_t time_ns)
{
    return vector_partition(&summary->steps, step, step->period.end_ns <= time_ns);
}

size_t loop_summary_step_at(const struct loop_summary *summary, uint64_t time_ns)
{
    size_t index = loop_summary_seek(summary, time_ns);

    if (index < summary->steps.count && summary->steps.items[index].period.start_ns <= time_ns)
        return index;
    return summary->steps.count;
}

bool loop_has_more_steps(const struct loop_summary *summary, const struct loop_summary *other)
{
    if (summary->loop->is_evaluation != other->loop->is_evaluation)
        return other->loop->is_evaluation;
    return summary->steps.count > other->steps.count;
}
