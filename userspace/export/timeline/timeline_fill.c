// SPDX-License-Identifier: BSD-2-Clause
/* Builds a timeline by reading the capture again with the timeline as the model's observer. */
#include "export/timeline/timeline_fill.h"

#include "export/timeline/event_budget.h"
#include "export/timeline/timeline_gpu.h"
#include "export/timeline/timeline_host.h"
#include "export/timeline/timeline_memory.h"
#include "export/timeline/timeline_operators.h"

static void push_record(void *model, const struct record *record)
{
    model_push(model, record);
}

static struct error *add_details(struct timeline *timeline, struct capture_reader *reader)
{
    CLEANUP(model_deinit) struct model model;

    model_init(&model, &(struct observer){
                           .context = timeline,
                           .interval = timeline_add_interval,
                           .syscall = timeline_add_syscall,
                           .stack = timeline_add_stack,
                           .mark = timeline_add_mark,
                           .span_end = timeline_add_span,
                           .host_op = timeline_add_host_op,
                           .gpu_call = timeline_add_gpu_call,
                           .gpu_op = timeline_add_gpu_op,
                           .memory = timeline_add_memory,
                       });
    timeline->model = &model;
    struct error *error = capture_read(reader, push_record, &model);
    if (!error)
        model_finish(&model);
    timeline->model = NULL;
    return error;
}

static void add_planes(struct timeline *timeline)
{
    struct plane_set *plane_set = &timeline->plane_set;

    plane_set->origin_ns = timeline->summary->model->recording.period.start_ns;
    /* XProf silently drops planes whose names it does not recognise. */
    timeline->host = plane_set_add(plane_set, 0, copy_string("/host:CPU"));
    timeline->cpus = plane_set_add(plane_set, 0, copy_string("/device:CUSTOM:CPUs"));
    timeline_add_gpu_planes(timeline);
}

/* XProf's step pages show one loop for each host. Choose the rank that delays others most. */
static const struct loop_summary *choose_main_loop(const struct summary *summary)
{
    const struct loop_summary *chosen = summary->loops.count ? summary->loops.items : NULL;

    vector_for_each (loop, &summary->loops)
        if (summary_joined_loop(summary, loop->loop)->waits.caused_ns >
            summary_joined_loop(summary, chosen->loop)->waits.caused_ns)
            chosen = loop;
    return chosen;
}

struct error *timeline_fill(struct timeline *timeline, const struct summary *summary,
                            struct capture_reader *reader, uint64_t event_budget)
{
    *timeline = (struct timeline){
        .summary = summary,
        .main_loop = choose_main_loop(summary),
        .event_limit = 2 * event_budget + summary->model->threads.all.count * THREAD_STATES,
        .threads = allocate(summary->model->threads.all.count, sizeof(*timeline->threads)),
    };
    event_budget -= timeline_plan_memory(timeline, event_budget);
    choose_detail(summary, event_budget, &timeline->detailed);
    add_planes(timeline);
    struct error *error = add_details(timeline, reader);

    if (!error)
        timeline_add_memory_rows(timeline);
    return error;
}

void timeline_deinit(struct timeline *timeline)
{
    for (size_t i = 0; timeline->threads && i < timeline->summary->model->threads.all.count; i++)
        free(timeline->threads[i].label);
    free(timeline->threads);
    hash_destroy(timeline->keyed_rows, free);
    timeline_free_kernel_names(timeline);
    timeline_free_memory_curves(timeline);
    vector_deinit(&timeline->gpus);
    stack_table_deinit(&timeline->stacks);
    period_set_deinit(&timeline->detailed);
    plane_set_deinit(&timeline->plane_set);
}

char *timeline_omission(const struct timeline *timeline, size_t steps_left_out)
{
    struct period whole = timeline->summary->period;
    uint64_t detailed_ns = period_set_overlap(&timeline->detailed, whole);

    if (detailed_ns == period_length(whole) && !timeline->has_hit_limit && !steps_left_out)
        return NULL;
    AUTO_FREE char *steps = steps_left_out ? format_string(", and omits %s later steps",
                                                           format_count(steps_left_out).text)
                                           : copy_string("");
    return format_string(
        "To stay small enough to open, the timeline shows threads and kernels for "
        "%s%s of the %s recorded%s%s. The capture has %s.",
        timeline->has_hit_limit ? "less than " : "", format_duration(detailed_ns).text,
        format_duration(period_length(whole)).text,
        timeline->main_loop ? " (the slowest steps, and some from the middle)" : "", steps,
        timeline->summary->model->thinned.pauses.periods.count ? "more" : "everything");
}
