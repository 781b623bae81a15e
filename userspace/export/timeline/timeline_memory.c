// SPDX-License-Identifier: BSD-2-Clause
/* Adds memory curves to a timeline. Each curve appears to XProf as an allocator. */
#include "export/timeline/timeline_memory.h"

#include "export/timeline/timeline_steps.h"

#define MAX_PROCESSES 16
#define MAX_POINTS 1000   /* XProf draws no more points than this for one curve */
#define BUDGET_DIVISOR 20 /* memory curves get a twentieth of the timeline's events */
#define MEMORY_ROW_IDS (INT64_C(1) << 41)    /* above the ids of threads' and steps' rows */
#define MEMORY_ROW_ORDER (UINT64_C(4) << 60) /* after all threads' rows */

/*
 * A curve's period is cut into slices. Each slice keeps its highest reading, so that the curve's
 * peak is never lost.
 */
struct memory_curve {
    const struct memory_process *process;
    unsigned priority; /* 0 if the process runs the first loop, 1 if another loop, 2 if none */
    struct period period;
    uint64_t slice_ns;
    VECTOR(struct memory_reading) points;
};

static unsigned priority_of(const struct summary *summary, const struct memory_process *process)
{
    vector_for_each (loop, &summary->loops)
        if (loop->loop->thread->pid == process->pid)
            return loop == summary->loops.items ? 0 : 1;
    return 2;
}

static int compare_curves(const void *left, const void *right)
{
    const struct memory_curve *a = left, *b = right;

    if (a->priority != b->priority)
        return COMPARE(a->priority, b->priority);
    if (a->process->peak_bytes != b->process->peak_bytes)
        return COMPARE(b->process->peak_bytes, a->process->peak_bytes);
    return COMPARE(a->process->index, b->process->index);
}

uint64_t timeline_plan_memory(struct timeline *timeline, uint64_t event_budget)
{
    const struct summary *summary = timeline->summary;
    uint64_t allowed_events = event_budget / BUDGET_DIVISOR, planned_events = 0;

    vector_for_each (curve, &summary->model->gpu.memory.curves) {
        if (planned_events + curve->points.count > allowed_events / 2)
            break;
        planned_events += curve->points.count;
        timeline->gpu_curve_count++;
    }
    allowed_events -= planned_events;
    vector_for_each (process, &summary->model->memory.processes) {
        struct period period = period_clip((*process)->period, summary->period);

        if (period.start_ns <= period.end_ns)
            vector_push(&timeline->curves, (struct memory_curve){
                                               .process = *process,
                                               .priority = priority_of(summary, *process),
                                               .period = period,
                                           });
    }
    vector_sort(&timeline->curves, compare_curves);
    timeline->curves.count =
        min_u64(timeline->curves.count, min_u64(MAX_PROCESSES, allowed_events));
    vector_for_each (curve, &timeline->curves) {
        uint64_t points = min_u64(MAX_POINTS, allowed_events / timeline->curves.count);

        curve->slice_ns = period_length(curve->period) / points + 1;
        planned_events += points;
    }
    return planned_events;
}

static uint64_t slice_of(const struct memory_curve *curve, uint64_t time_ns)
{
    return (time_ns - curve->period.start_ns) / curve->slice_ns;
}

void timeline_add_memory(void *context, const struct memory_process *process,
                         const struct memory_reading *reading)
{
    struct timeline *timeline = context;

    vector_for_each (curve, &timeline->curves) {
        if (curve->process->index != process->index || !reading->resident_bytes ||
            reading->time_ns < curve->period.start_ns || reading->time_ns > curve->period.end_ns)
            continue;
        struct memory_reading *last = curve->points.count ? vector_last(&curve->points) : NULL;

        if (!last || slice_of(curve, last->time_ns) != slice_of(curve, reading->time_ns))
            vector_push(&curve->points, *reading);
        else if (reading->high_bytes > last->high_bytes)
            *last = *reading;
    }
}

/* As in the report, a reading on a step boundary belongs to the earlier step. */
static void tag_with_step(struct row *row, const struct loop_summary *loop, uint64_t time_ns)
{
    size_t index = loop ? timeline_step_at(loop, sub_sat(time_ns, 1)) : 0;

    if (loop && index < timeline_shown_steps(loop))
        timeline_add_step_id(row, loop, index);
}

/* Takes ownership of `name`. XProf sorts allocators by name, and shows the first by default. */
static struct row *add_allocator(struct timeline *timeline, size_t position, char *name)
{
    struct row *row = plane_add_row(timeline->host, MEMORY_ROW_IDS + (int64_t)position,
                                    MEMORY_ROW_ORDER + position, name);

    row->has_instants = true;
    return row;
}

static void add_point(struct timeline *timeline, struct row *row, uint64_t time_ns,
                      uint64_t size_bytes, uint64_t *peak_bytes)
{
    *peak_bytes = max_u64(*peak_bytes, size_bytes);
    row_add_event(row, (struct period){time_ns, time_ns}, "MemoryAllocation", NULL);
    row_add_text(row, STAT_ALLOCATOR, row->name);
    row_add_number(row, STAT_BYTES_ALLOCATED, size_bytes);
    row_add_number(row, STAT_PEAK_BYTES, *peak_bytes);
    tag_with_step(row, timeline->main_loop, time_ns);
    /* Report the whole size as one allocation, or XProf's table would list it as "unused". */
    row_add_number(row, STAT_REQUESTED_BYTES, size_bytes);
    row_add_number(row, STAT_ALLOCATION_BYTES, size_bytes);
}

static void add_host_curve(struct timeline *timeline, const struct memory_curve *curve,
                           size_t position)
{
    const struct memory_process *process = curve->process;
    struct row *row =
        add_allocator(timeline, position,
                      format_string("Host %02zu: %s %u", position + 1,
                                    memory_process_name(process) ?: "process", process->pid));
    uint64_t peak_bytes = 0;

    vector_for_each (point, &curve->points) {
        add_point(timeline, row, point->time_ns, point->high_bytes, &peak_bytes);
        row_add_text(row, STAT_REGION, "resident");
    }
}

static uint64_t size_of_device(const struct gpu *gpu, uint32_t id)
{
    vector_for_each (device, &gpu->devices.all)
        if (device->id == id)
            return device->properties.memory_bytes;
    return 0;
}

static void add_gpu_curve(struct timeline *timeline, const struct gpu_memory_curve *curve,
                          size_t position)
{
    const char *region = curve->peak.has_used ? "tensors" : "from the driver";
    struct row *row =
        add_allocator(timeline, position,
                      format_string("GPU %u: process %u, %s", curve->device, curve->pid, region));
    struct period shown = timeline->summary->period;
    uint64_t device_bytes = size_of_device(&timeline->summary->model->gpu, curve->device);
    uint64_t peak_bytes = 0;

    vector_for_each (point, &curve->points) {
        /* Keep the last point before the period shown, since its value still holds at the start. */
        if (point->time_ns > shown.end_ns ||
            (point < vector_last(&curve->points) && point[1].time_ns <= shown.start_ns))
            continue;
        add_point(timeline, row, max_u64(point->time_ns, shown.start_ns),
                  gpu_memory_occupied_bytes(point), &peak_bytes);
        row_add_number(
            row, STAT_BYTES_AVAILABLE,
            sub_sat(device_bytes ?: point->held_bytes, gpu_memory_occupied_bytes(point)));
        row_add_text(row, STAT_REGION, region);
    }
}

void timeline_add_memory_rows(struct timeline *timeline)
{
    for (size_t i = 0; i < timeline->curves.count; i++)
        add_host_curve(timeline, &timeline->curves.items[i], i);
    for (size_t i = 0; i < timeline->gpu_curve_count; i++)
        add_gpu_curve(timeline, &timeline->summary->model->gpu.memory.curves.items[i],
                      timeline->curves.count + i);
}

void timeline_free_memory_curves(struct timeline *timeline)
{
    vector_for_each (curve, &timeline->curves)
        vector_deinit(&curve->points);
    vector_deinit(&timeline->curves);
}
