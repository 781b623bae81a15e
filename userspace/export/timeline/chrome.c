// SPDX-License-Identifier: BSD-2-Clause
/*
 * Writes a timeline as a Chrome trace. Each process of the job becomes a process in the trace, and
 * each of its rows becomes a thread there, called a track. Each loop, each GPU and the set of CPUs
 * also appear as processes.
 */
#include "export/timeline/chrome.h"

#include <inttypes.h>

#include "base/hash.h"
#include "base/progress.h"
#include "export/timeline/chrome_events.h"
#include "export/timeline/timeline_fill.h"
#include "export/timeline/timeline_steps.h"

#define FIRST_SYNTHETIC_ID 10000000 /* above any pid, though an imported tid may be larger */
#define EVENTS_PER_PROGRESS_UPDATE 4096

struct row_owner {
    const void *key; /* the row */
    const struct thread *thread;
    enum thread_row kind;
    UT_hash_handle hh;
};

struct named_process {
    uint32_t key; /* pid */
    UT_hash_handle hh;
};

struct arrow_source {
    uint64_t key; /* the flow's id */
    struct chrome_point point;
    UT_hash_handle hh;
};

struct arrow_target {
    uint64_t flow;
    struct chrome_point point;
};

struct event_names {
    const char *name;
    const char *label;
};

struct trace {
    struct timeline timeline;
    struct chrome_stream stream;
    uint32_t last_id; /* the latest synthetic pid or tid */
    int64_t next_sort_index;
    struct progress progress;
    uint64_t events_written;
    struct row_owner *owners;
    struct named_process *processes;
    struct arrow_source *sources;
    VECTOR(struct arrow_target) targets;

    /* These describe the plane and the lane (see row_take_lane) that are being written. */
    VECTOR(struct event_names) types;
    struct chrome_track track;
    const char *category; /* the "cat" of Chrome's events, not an enum category */
};

static void trace_deinit(struct trace *trace)
{
    progress_end(&trace->progress);
    timeline_deinit(&trace->timeline);
    hash_destroy(trace->owners, free);
    hash_destroy(trace->processes, free);
    hash_destroy(trace->sources, free);
    vector_deinit(&trace->targets);
    vector_deinit(&trace->types);
}

static void find_owners(struct trace *trace)
{
    vector_for_each (thread, &trace->timeline.summary->model->threads.all) {
        /* Start synthetic ids above the real tids, except tids so large as to risk overflow. */
        if ((*thread)->tid < INT32_MAX / 2)
            trace->last_id = (uint32_t)max_u64(trace->last_id, (*thread)->tid);
        for (enum thread_row kind = 0; kind < THREAD_ROWS; kind++) {
            const struct row *row = trace->timeline.threads[(*thread)->index].rows[kind];
            struct row_owner *owner = row ? hash_ensure(trace->owners, row) : NULL;

            if (owner) {
                owner->thread = *thread;
                owner->kind = kind;
            }
        }
    }
}

static uint32_t add_synthetic_process(struct trace *trace, const char *name)
{
    chrome_name_process(&trace->stream, ++trace->last_id, name, trace->next_sort_index++);
    return trace->last_id;
}

static uint32_t ensure_process_named(struct trace *trace, const struct thread *thread)
{
    const struct named_process *known = hash_find(trace->processes, thread->pid ?: thread->tid);

    if (known)
        return known->key;
    known = hash_ensure(trace->processes, thread->pid ?: thread->tid);
    chrome_name_process(&trace->stream, known->key, thread->leader->name ?: "process",
                        trace->next_sort_index++);
    return known->key;
}

/* If `tid` is 0, the track gets a synthetic one. */
static struct chrome_track add_track(struct trace *trace, uint32_t pid, uint32_t tid,
                                     const char *name)
{
    struct chrome_track track = {.pid = pid, .tid = tid ?: ++trace->last_id};

    chrome_name_track(&trace->stream, track, name, trace->next_sort_index++);
    return track;
}

static void record_flow(struct trace *trace, uint64_t stat, uint64_t time_ns)
{
    uint64_t flow = stat & ~(uint64_t)(FLOW_SOURCE | FLOW_TARGET);
    struct chrome_point point = {.track = trace->track, .time_ns = time_ns};

    if (stat & FLOW_SOURCE)
        hash_ensure(trace->sources, flow)->point = point;
    else
        vector_push(&trace->targets, (struct arrow_target){.flow = flow, .point = point});
}

static void put_event(void *context, const struct row *row, const struct row_event *event)
{
    struct trace *trace = context;
    struct chrome_stream *stream = &trace->stream;
    const struct event_names *type = &trace->types.items[event->type_id - 1];

    if (++trace->events_written % EVENTS_PER_PROGRESS_UPDATE == 0)
        progress_show(&trace->progress, trace->events_written);
    chrome_open_slice(stream, trace->track, trace->category, type->label ?: type->name,
                      event->period);
    for (const struct event_stat *stat = &row->stats.items[event->first_stat];
         stat->key != STAT_END; stat++) {
        const char *text = interned_text(&row->plane->texts, stat->text_id);

        if (stat->key == STAT_FLOW)
            record_flow(trace, stat->number, event->period.start_ns);
        else if (stat->key == STAT_GROUP || stat->key == STAT_OP) /* only XProf needs them */
            continue;
        else if (stat->key == STAT_PYTHON_STACK || stat->key == STAT_NATIVE_STACK)
            chrome_add_lines(stream, stat_name(stat->key), text);
        else if (text)
            chrome_add_text(stream, stat_name(stat->key), text);
        else
            chrome_add_number(stream, stat_name(stat->key), (int64_t)stat->number);
    }
    chrome_close(stream);
}

/* Writes each lane of the row as a track. Only the first lane gets `tid`. */
static void put_row(struct trace *trace, struct row *row, uint32_t pid, uint32_t tid,
                    const char *category)
{
    trace->category = category;
    for (int64_t lane = 0; row->events.count; lane++) {
        trace->track = add_track(trace, pid, lane ? 0 : tid, row->name);
        row_take_lane(row, lane, put_event, trace);
    }
}

static void put_memory(struct trace *trace, const struct row *row, uint32_t pid)
{
    vector_for_each (event, &row->events) {
        chrome_open_counter(&trace->stream, pid, row->name, event->period.start_ns);
        for (const struct event_stat *stat = &row->stats.items[event->first_stat];
             stat->key != STAT_END; stat++)
            if (stat->key == STAT_BYTES_ALLOCATED)
                chrome_add_number(&trace->stream, "bytes", (int64_t)stat->number);
        chrome_close(&trace->stream);
    }
}

static void collect_type(void *context, uint32_t id, const char *name, const char *label)
{
    vector_push(&((struct trace *)context)->types,
                (struct event_names){.name = name, .label = label});
}

static void begin_plane(struct trace *trace, struct plane *plane)
{
    trace->types.count = 0;
    plane_visit_types(plane, collect_type, trace);
    plane_sort(plane);
}

static void put_plane(struct trace *trace, struct plane *plane, const char *name,
                      const char *category)
{
    uint32_t pid = plane->rows.count ? add_synthetic_process(trace, name) : 0;

    begin_plane(trace, plane);
    vector_for_each (row, &plane->rows)
        put_row(trace, *row, pid, 0, category);
}

static void put_host(struct trace *trace)
{
    static const char *const categories[THREAD_ROWS] = {
        [ROW_SPANS] = "range",  [ROW_OPERATORS] = "operator", [ROW_STATES] = "state",
        [ROW_STACKS] = "stack", [ROW_SYSCALLS] = "syscall",   [ROW_CUDA_CALLS] = "cuda",
    };
    uint32_t memory_pid = 0;

    begin_plane(trace, trace->timeline.host);
    vector_for_each (row, &trace->timeline.host->rows) {
        const struct row_owner *owner = hash_find(trace->owners, *row);

        if (owner) {
            put_row(trace, *row, ensure_process_named(trace, owner->thread),
                    owner->kind == ROW_STATES ? owner->thread->tid : 0, categories[owner->kind]);
        } else if ((*row)->has_instants && (*row)->events.count) {
            memory_pid = memory_pid ?: add_synthetic_process(trace, "Memory");
            put_memory(trace, *row, memory_pid);
        }
    }
}

/*
 * Adds the times by category to the slice that is being written, which is a step or the gap before
 * a step. Then closes the slice, and writes the waits for input that fall within it.
 */
static void finish_step_slice(struct chrome_stream *stream, struct chrome_track track,
                              const struct period_set *inputs, struct period period,
                              const uint64_t categories_ns[CATEGORY_COUNT])
{
    char name[48];

    for (size_t category = 0; category < CATEGORY_COUNT; category++) {
        snprintf(name, sizeof(name), "%s_part_ns", category_info[category].key);
        if (categories_ns[category])
            chrome_add_number(stream, name, (int64_t)categories_ns[category]);
    }
    chrome_close(stream);
    for (size_t i = period_set_seek(inputs, period.start_ns);
         i < inputs->periods.count && inputs->periods.items[i].start_ns < period.end_ns; i++) {
        chrome_open_slice(stream, track, "input", "waiting for input",
                          period_clip(inputs->periods.items[i], period));
        chrome_close(stream);
    }
}

static void put_step(struct chrome_stream *stream, struct chrome_track track,
                     const struct loop_summary *loop, const struct step *step)
{
    struct period gap = {step_whole_period(step).start_ns, step->period.start_ns};
    char name[48];

    if (period_length(gap)) {
        chrome_open_slice(stream, track, "between", "between steps", gap);
        chrome_add_number(stream, "before_step", step->number);
        finish_step_slice(stream, track, &loop->inputs, gap, step->gap.categories_ns);
    }
    snprintf(name, sizeof(name), "step %" PRId64, step->number);
    chrome_open_slice(stream, track, "step", name, step->period);
    chrome_add_number(stream, "step", step->number);
    finish_step_slice(stream, track, &loop->inputs, step->period, step->categories_ns);
}

/* Writes every step. The limit of timeline_shown_steps is needed only for XProf. */
static void put_loop(struct trace *trace, const struct loop_summary *loop)
{
    struct timeline *timeline = &trace->timeline;
    const struct rank_loop *joined = summary_joined_loop(timeline->summary, loop->loop);
    AUTO_FREE char *rank = joined->has_rank ? format_string(", rank %u", joined->rank.rank) : NULL;
    AUTO_FREE char *name =
        format_string("%s of %s%s", loop->loop->is_evaluation ? "Evaluation" : "Steps",
                      timeline_thread_label(timeline, loop->loop->thread), rank ?: "");
    uint32_t pid = add_synthetic_process(trace, name);
    struct chrome_track track = add_track(trace, pid, 0, "Steps");
    struct plane *plane = plane_set_add(&timeline->plane_set, 0, take(name));
    struct row *causes = plane_add_row(plane, 0, 0, copy_string("Causes"));

    vector_for_each (step, &loop->steps)
        put_step(&trace->stream, track, loop, step);
    timeline_add_causes(timeline, causes, loop, loop->steps.count);
    begin_plane(trace, plane);
    put_row(trace, causes, pid, 0, "cause");
}

/*
 * Writes an arrow to each target whose source is in the trace. One source can have many targets, as
 * the launch of a CUDA graph does.
 */
static void put_arrows(struct trace *trace)
{
    for (size_t i = 0; i < trace->targets.count; i++) {
        const struct arrow_target *target = &trace->targets.items[i];
        const struct arrow_source *source = hash_find(trace->sources, target->flow);

        if (source && source->point.time_ns <= target->point.time_ns)
            chrome_put_arrow(&trace->stream, "leads to", i + 1, source->point, target->point);
    }
}

struct error *chrome_write(const struct summary *summary, struct capture_reader *reader,
                           uint64_t event_budget, FILE *out, char **omission)
{
    const struct recording *recording = &summary->model->recording;
    CLEANUP(trace_deinit)
    struct trace trace = {
        .stream = {.out = out, .origin_ns = recording->period.start_ns},
        .last_id = FIRST_SYNTHETIC_ID,
    };
    struct error *error = timeline_fill(&trace.timeline, summary, reader, event_budget);

    *omission = error ? NULL : timeline_omission(&trace.timeline, 0);
    if (error)
        return error;
    vector_for_each (loop, &summary->loops)
        trace.stream.origin_ns =
            min_u64(trace.stream.origin_ns, step_whole_period(&loop->steps.items[0]).start_ns);
    trace.progress = (struct progress){
        .verb = "Writing",
        .subject = "the trace",
        .total = trace.timeline.plane_set.event_count,
    };
    find_owners(&trace);
    fputs("{\"traceEvents\":[", out);
    vector_for_each (loop, &summary->loops)
        put_loop(&trace, loop);
    vector_for_each (gpu, &trace.timeline.gpus) {
        AUTO_FREE char *name = format_string("GPU %u", gpu->device);

        put_plane(&trace, gpu->plane, name, "gpu");
    }
    put_host(&trace);
    put_plane(&trace, trace.timeline.cpus, "CPUs", "cpu");
    put_arrows(&trace);
    fprintf(out, "\n],\"displayTimeUnit\":\"ns\",\"otherData\":{\"origin_ns\":\"%" PRIu64 "\"",
            trace.stream.origin_ns);
    fputs(",\"version\":\"stallplane " STALLPLANE_VERSION "\"", out);
    if (*omission) {
        fputs(",\"omission\":", out);
        chrome_put_text(&trace.stream, *omission);
    }
    fputs("}}\n", out);
    return NULL;
}
