// SPDX-License-Identifier: BSD-2-Clause
/* Adds steps, waits for input and causes to a timeline. */
#include "export/timeline/timeline_steps.h"

#include <inttypes.h>
#include <stdio.h>

#define MAX_STEPS 50000 /* the limit for each loop */
#define MAX_LOOPS 64
#define DERIVED_NOTE "a total for the step: its length is measured, its position is not"

/* XProf's own id for a device's line of steps: 0xDEADBEEF, sign-extended. */
#define GPU_STEPS_ROW_ID (-559038737)
#define DERIVED_ROW_IDS (INT64_C(1) << 40) /* above any tid or stream id */

enum {
    ORDER_STEPS,
    ORDER_CAUSES,
    ORDER_INPUT,
    ORDER_TOTALS,
    ORDER_OTHER_LOOPS
};

size_t timeline_shown_steps(const struct loop_summary *loop)
{
    return min_u64(loop->steps.count, MAX_STEPS);
}

struct period timeline_step_period(const struct step *step)
{
    return step->gap.input_ns ? step_whole_period(step) : step->period;
}

size_t timeline_step_at(const struct loop_summary *loop, uint64_t time_ns)
{
    size_t index = loop_summary_seek(loop, time_ns);

    if (index < loop->steps.count &&
        timeline_step_period(&loop->steps.items[index]).start_ns <= time_ns)
        return index;
    return loop->steps.count;
}

static bool is_detailed(const struct timeline *timeline, const struct step *step)
{
    struct period period = timeline_step_period(step);

    return !timeline->has_hit_limit &&
           period_set_overlap(&timeline->detailed, period) == period_length(period);
}

static void add_step_marker(struct row *row, const struct loop_summary *loop, size_t index,
                            struct period period, bool is_counted_by_xprof)
{
    char label[48];

    snprintf(label, sizeof(label), "step %" PRId64, loop->steps.items[index].number);
    row_add_event(row, period, "step", is_counted_by_xprof ? NULL : label);
    if (is_counted_by_xprof) {
        row_add_text(row, STAT_STEP_NAME, label);
        timeline_add_step_id(row, loop, index);
    }
}

/* XProf counts a device event only if it has a correlation id. Any value will do. */
static void add_event_counted_by_xprof(struct row *row, const struct loop_summary *loop,
                                       size_t index, struct period period, const char *name,
                                       const char *label)
{
    row_add_event(row, period, name, label);
    timeline_add_step_id(row, loop, index);
    row_add_number(row, STAT_CORRELATION, 0);
}

/* `name` makes XProf count the waits as input. It is NULL for a loop that XProf does not count. */
static void add_inputs(struct row *row, const struct loop_summary *loop, size_t index,
                       const char *name)
{
    const struct period_set *inputs = &loop->inputs;
    struct period step = timeline_step_period(&loop->steps.items[index]);

    for (size_t i = period_set_seek(inputs, step.start_ns);
         i < inputs->periods.count && inputs->periods.items[i].start_ns < step.end_ns; i++) {
        struct period wait = period_clip(inputs->periods.items[i], step);

        if (name)
            add_event_counted_by_xprof(row, loop, index, wait, name, "waiting for input");
        else
            row_add_event(row, wait, "waiting for input", NULL);
    }
}

static void add_total(struct row *row, const struct loop_summary *loop, size_t index,
                      struct period period, const char *name, const char *label)
{
    add_event_counted_by_xprof(row, loop, index, period, name, label);
    row_add_text(row, STAT_NOTE, DERIVED_NOTE);
}

static struct row *add_derived_row(struct plane *plane, uint64_t order, char *name)
{
    return plane_add_row(plane, DERIVED_ROW_IDS + (int64_t)order, order, name);
}

static bool has_causes(const struct loop_summary *loop)
{
    return loop->stalls.count || loop->totals.categories_ns[CATEGORY_SLOW_STEPS] ||
           loop->totals.categories_ns[CATEGORY_GROWTH];
}

/*
 * Growth and slow steps are causes found by comparing steps. They have no position within a step,
 * so they are drawn at its end.
 */
static void add_causes_from_comparison(struct row *row, const struct loop_summary *loop,
                                       size_t step_count)
{
    static const enum category causes[] = {CATEGORY_GROWTH, CATEGORY_SLOW_STEPS};

    for (size_t i = 0; i < step_count; i++) {
        const struct step *step = &loop->steps.items[i];
        uint64_t end_ns = step->period.end_ns;

        for (size_t j = 0; j < ARRAY_LENGTH(causes); j++) {
            uint64_t lost_ns = step_category_ns(step, causes[j]);

            if (!lost_ns)
                continue;
            row_add_event(row, (struct period){end_ns - lost_ns, end_ns}, "cause",
                          category_info[causes[j]].key);
            row_add_text(row, STAT_NOTE, DERIVED_NOTE);
            end_ns -= lost_ns;
        }
    }
}

void timeline_add_causes(struct timeline *timeline, struct row *row,
                         const struct loop_summary *loop, size_t step_count)
{
    add_causes_from_comparison(row, loop, step_count);
    vector_for_each (stall, &loop->stalls) {
        const struct stack *stack = stall->python ?: stall->native;
        AUTO_FREE char *site = stack ? describe_frame(stack_site(stack)) : NULL;
        const char *subject = site ?: stall->resource;
        AUTO_FREE char *label = format_string("%s%s%s", category_info[stall->category].key,
                                              subject ? ": " : "", subject ?: "");

        row_add_event(row, stall->period, "cause", label);
        row_add_text(row, STAT_THREAD,
                     stall->thread ? timeline_thread_label(timeline, stall->thread) : NULL);
        row_add_text(row, STAT_RESOURCE, stall->resource);
        row_add_text(row, STAT_HOLDER,
                     stall->holder ? timeline_thread_label(timeline, stall->holder) : NULL);
        timeline_add_stacks(row, stall->python, stall->native);
    }
}

static void add_host_steps(struct timeline *timeline, const struct loop_summary *loop)
{
    struct row *steps = add_derived_row(timeline->host, ORDER_STEPS, copy_string("Steps"));
    struct row *totals = add_derived_row(timeline->host, ORDER_TOTALS, copy_string("Step totals"));

    if (has_causes(loop))
        timeline_add_causes(timeline,
                            add_derived_row(timeline->host, ORDER_CAUSES, copy_string("Causes")),
                            loop, timeline_shown_steps(loop));
    for (size_t i = 0; i < timeline_shown_steps(loop); i++) {
        const struct step *step = &loop->steps.items[i];
        uint64_t compute_ns = step->work_state_ns[STATE_RUNNING], end_ns = step->period.end_ns;

        add_step_marker(steps, loop, i, timeline_step_period(step), true);
        add_inputs(steps, loop, i, "IteratorGetNext");
        /*
         * XProf drops a step in which nothing ran. So if the timeline does not show the step's
         * running time, add one event that stands for its total.
         */
        if (!is_detailed(timeline, step) || !compute_ns)
            add_total(totals, loop, i, (struct period){end_ns - max_u64(compute_ns, 1), end_ns},
                      "running", NULL);
    }
}

/* XProf has one sequence of steps for each host, so other loops appear only on the timeline. */
static void add_other_steps(struct timeline *timeline, const struct loop_summary *loop,
                            size_t index)
{
    const char *thread = timeline_thread_label(timeline, loop->loop->thread);
    struct row *row = add_derived_row(timeline->host, ORDER_OTHER_LOOPS + 2 * index,
                                      format_string("Steps of loop %zu, %s", index + 1, thread));

    if (has_causes(loop))
        timeline_add_causes(timeline,
                            add_derived_row(timeline->host, ORDER_OTHER_LOOPS + 2 * index + 1,
                                            format_string("Causes in loop %zu", index + 1)),
                            loop, timeline_shown_steps(loop));
    for (size_t i = 0; i < timeline_shown_steps(loop); i++) {
        add_step_marker(row, loop, i, timeline_step_period(&loop->steps.items[i]), false);
        add_inputs(row, loop, i, NULL);
    }
}

/*
 * If there is a GPU plane, XProf ignores the host's steps, so they are repeated here. A step's
 * marker is the event that spans it. XProf clips work to the marker, so the marker is extended to
 * the end of the step's GPU work. XProf counts only copies as input, so the host's waits for input
 * are named as copies. Where a kernel runs during such a wait, XProf counts the kernel instead.
 */
static void add_gpu_steps(struct timeline *timeline, const struct gpu_plane *gpu)
{
    static const char wait_name[] = "MemcpyHToD (input wait)";
    const struct loop_summary *loop = gpu->loop;
    struct row *steps =
        plane_add_row(gpu->plane, GPU_STEPS_ROW_ID, ORDER_STEPS, copy_string("Steps"));
    struct row *inputs =
        add_derived_row(gpu->plane, ORDER_INPUT, copy_string("Host input (derived)"));
    struct row *totals = add_derived_row(gpu->plane, ORDER_TOTALS, copy_string("Step totals"));
    struct period marker = {0, 0};

    for (size_t i = 0; i < timeline_shown_steps(loop); i++) {
        const struct step *step = &loop->steps.items[i];

        marker.start_ns = max_u64(marker.end_ns, timeline_step_period(step).start_ns);
        marker.end_ns =
            max_u64(max_u64(step->period.end_ns, step->gpu.last_end_ns), marker.start_ns);
        if (!step->has_gpu)
            continue;
        add_step_marker(steps, loop, i, marker, true);
        if (is_detailed(timeline, step)) {
            add_inputs(inputs, loop, i, wait_name);
            continue;
        }
        uint64_t gap_starved_ns =
            sub_sat(step->gap.input_ns, step->gap.categories_ns[CATEGORY_GPU_BUSY]);
        uint64_t starved_ns = min_u64(gap_starved_ns + step->gpu.starved_ns, period_length(marker));
        uint64_t kernel_ns = min_u64(step->gpu.kernel_ns, period_length(marker) - starved_ns);

        add_total(totals, loop, i, (struct period){marker.start_ns, marker.start_ns + starved_ns},
                  wait_name, "waiting for input");
        add_total(totals, loop, i, (struct period){marker.end_ns - kernel_ns, marker.end_ns},
                  "kernels", NULL);
    }
}

size_t timeline_add_steps(struct timeline *timeline)
{
    const struct summary *summary = timeline->summary;
    size_t left_out = 0;

    for (size_t index = 0; index < summary->loops.count; index++) {
        const struct loop_summary *loop = &summary->loops.items[index];
        bool is_shown = loop == timeline->main_loop || index < MAX_LOOPS;

        if (loop == timeline->main_loop)
            add_host_steps(timeline, loop);
        else if (is_shown)
            add_other_steps(timeline, loop, index);
        left_out += loop->steps.count - (is_shown ? timeline_shown_steps(loop) : 0);
    }
    vector_for_each (gpu, &timeline->gpus)
        if (gpu->loop)
            add_gpu_steps(timeline, gpu);
    return left_out;
}
