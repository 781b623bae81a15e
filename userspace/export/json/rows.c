// SPDX-License-Identifier: BSD-2-Clause
/* Writes one line of JSON for the run, and one for each finding, step and sum of kernels. */
#include "export/json/rows.h"

#include <inttypes.h>

#include "capture/schema.h"
#include "export/json/report_json.h"
#include "export/json/rows_kernels.h"

#define FNV_BASIS UINT64_C(0xcbf29ce484222325)
#define FNV_PRIME UINT64_C(0x100000001b3)

struct rows {
    FILE *out;
    const struct summary *summary;
    const struct recording *recording;
    char run_id[sizeof("0123456789abcdef")];
};

/*
 * Hashes only values that are fixed when the recording starts, so that the id does not change when
 * the capture is copied or grows. The id must also be the same in every version of stallplane, so
 * this function implements FNV-1a itself instead of using the hash function of our hash tables.
 */
static uint64_t compute_run_id(const struct recording *recording)
{
    const struct start_record *start = &recording->settings;
    AUTO_FREE char *identity = format_string("%" PRIu64 " %" PRIu64 " %" PRIu32 " %s\n%s",
                                             start->realtime_ns, recording->period.start_ns,
                                             start->pid, start->host ?: "", start->title ?: "");
    uint64_t hash = FNV_BASIS;

    for (const char *at = identity; *at; at++)
        hash = (hash ^ (unsigned char)*at) * FNV_PRIME;
    return hash;
}

/* Uses RFC 3339, since readers that parse numbers as doubles would round a nanosecond count. */
static json_t *describe_wall_time(const struct recording *recording, uint64_t time_ns)
{
    uint64_t wall_ns = recording->settings.realtime_ns + time_ns - recording->period.start_ns;
    time_t seconds = (time_t)(wall_ns / SECOND);
    char date[sizeof("2000-01-01T00:00:00")];
    struct tm fields;

    if (!recording->settings.realtime_ns || !gmtime_r(&seconds, &fields) ||
        !strftime(date, sizeof(date), "%FT%T", &fields))
        return json_null();
    return json_sprintf("%s.%09" PRIu64 "Z", date, wall_ns % SECOND);
}

/*
 * Writes one row: the columns that every row has, then `borrowed_columns`, then `owned_columns`.
 * Takes ownership of `owned_columns`.
 */
static void put_row(const struct rows *rows, const char *type, uint64_t time_ns,
                    json_t *borrowed_columns, json_t *owned_columns)
{
    json_t *row = OBJECT({"format", json_integer(ROWS_FORMAT)}, {"type", text(type)},
                         {"run_id", text(rows->run_id)},
                         {"time", describe_wall_time(rows->recording, time_ns)},
                         {"host", text(rows->recording->settings.host)});

    json_object_update(row, borrowed_columns);
    json_object_update(row, owned_columns);
    json_decref(owned_columns);
    put_json(rows->out, "", row, JSON_COMPACT);
    fputc('\n', rows->out);
}

/* `thread` is any thread of the process, or NULL if none is known. */
static json_t *describe_process(const struct rows *rows, uint32_t pid, const struct thread *thread)
{
    const char *script = thread ? thread->leader->script : NULL;
    const struct rank_record *recorded_rank =
        thread ? thread_rank(&rows->summary->model->threads, thread) : NULL;
    struct rank_record rank = recorded_rank ? *recorded_rank : (struct rank_record){0};
    bool has_rank = recorded_rank != NULL;

    /* A process that only inherited its rank number is not a rank: see drop_inherited_ranks. */
    vector_for_each (loop_summary, &rows->summary->loops)
        if (loop_summary->loop->thread->pid == pid)
            has_rank &= summary_joined_loop(rows->summary, loop_summary->loop)->has_rank;
    return OBJECT({"job", text(script ?: rows->recording->settings.title)},
                  {"job_id", text(rank.job)}, {"rank", measured(has_rank, rank.rank)},
                  {"world_size", measured(has_rank && rank.world_size, rank.world_size)},
                  {"pid", number(pid)});
}

static json_t *describe_startup(const struct summary *summary)
{
    const struct run_phase *first = summary->phases.items;

    if (!summary->loops.count || !first || first->kind != RUN_STARTUP)
        return json_null();
    return number(period_length(first->period));
}

/* Returns the columns of the "run" row that describe the first loop in the report. */
static json_t *describe_first_loop(const struct summary *summary)
{
    const struct loop_summary *loop = summary->loops.items;

    if (!summary->loops.count)
        return OBJECT({"lost_share", json_null()}, {"coverage", json_null()},
                      {"activities_ns", json_object()});
    json_t *activities = json_object();

    for (enum activity activity = 0; activity < ACTIVITIES; activity++)
        if (loop->activities_ns[activity])
            json_object_set_new(activities, activity_names[activity],
                                number(loop->activities_ns[activity]));
    return OBJECT({"lost_share", share(loop->lost_ns, loop->totals.whole_ns)},
                  {"coverage", share(loop_summary_covered_ns(loop),
                                     period_length(summary->model->recording.period))},
                  {"activities_ns", activities});
}

static void put_run(const struct rows *rows, const char *capture_path)
{
    const struct recording *recording = rows->recording;
    const struct start_record *start = &recording->settings;
    bool has_level = start->level >= LEVEL_LIGHT && start->level <= LEVEL_FULL;
    AUTO_FREE char *absolute = realpath(capture_path, NULL);
    json_t *warnings = json_array();
    json_auto_t *loop = describe_first_loop(rows->summary);

    vector_for_each (warning, &rows->summary->warnings)
        json_array_append_new(warnings, text(*warning));
    put_row(
        rows, "run", recording->period.start_ns, loop,
        OBJECT({"title", text(start->title)}, {"capture", text(absolute ?: capture_path)},
               {"duration_ns", number(period_length(recording->period))},
               {"level", text(has_level ? level_names[start->level] : NULL)},
               {"linux", text(start->kernel)}, {"owner", text(start->owner)},
               {"complete", json_boolean(recording_is_complete(recording))},
               {"verdict", text(verdict_keys[summary_verdict(rows->summary)])},
               {"startup_ns", describe_startup(rows->summary)},
               {"lost_events", measured(recording->losses.count, recording_total_loss(recording))},
               {"warnings", warnings}));
}

static void put_step(const struct rows *rows, json_t *process,
                     const struct loop_summary *loop_summary, const struct step *step)
{
    const struct loop *loop = loop_summary->loop;
    bool has_complete_gpu_data = step->has_gpu && !step->gpu.has_lost_records;
    uint64_t length_ns = period_length(step->period);
    uint64_t waited_ns = collective_time_ns(step->categories_ns);

    put_row(rows, "step", step->period.start_ns, process,
            OBJECT({"tid", number(loop->thread->tid)},
                   {"source", text(step_method_info[loop->method].source)},
                   {"evaluation", json_boolean(loop->is_evaluation)},
                   {"step", json_integer(step->number)},
                   {"in_verdict", json_boolean(step >= loop_summary_first_counted(loop_summary))},
                   {"start_ns", number(step->period.start_ns)}, {"duration_ns", number(length_ns)},
                   {"parts_ns", describe_times_by_category(step->categories_ns)},
                   {"before_ns", number(step->gap.length_ns)},
                   {"before_parts_ns", describe_times_by_category(step->gap.categories_ns)},
                   {"before_input_ns", measured(step->has_input, step->gap.input_ns)},
                   {"input_ns", measured(step->has_input, step->input_ns)},
                   {"collective_wait_ns",
                    measured(step->has_states || has_complete_gpu_data || waited_ns, waited_ns)},
                   {"gpu_kernels", measured(step->has_gpu, step->gpu.kernels)},
                   {"gpu_kernel_ns", measured(step->has_gpu, step->gpu.kernel_ns)},
                   {"gpu_busy_ns", measured(step->has_gpu, step->gpu.busy_ns)},
                   {"gpu_idle_ns",
                    measured(has_complete_gpu_data, sub_sat(length_ns, step->gpu.busy_ns))},
                   {"resident_bytes",
                    measured(step->memory.resident_bytes, step->memory.resident_bytes)}));
}

static json_t *describe_evidence_lines(const struct evidence *evidence)
{
    json_t *lines = json_array();

    vector_for_each (line, &evidence->lines)
        json_array_append_new(lines, text(*line + strspn(*line, " ")));
    return lines;
}

/* Describes the thread's process, and where in it the time was lost. */
static json_t *describe_location(const struct rows *rows, const struct thread *thread,
                                 const struct where *where)
{
    json_t *place = describe_process(rows, thread->pid, thread);

    json_object_update_new(place, describe_where(where));
    json_object_del(place, "pids");
    return place;
}

static void put_finding(const struct rows *rows, const struct finding *finding)
{
    const struct loop *loop = finding->loop->loop;
    const struct delay *delay = finding->cause == CATEGORY_STRAGGLER
                                    ? summary_joined_loop(rows->summary, loop)->waits.main_delay
                                    : NULL;
    const struct rank_loop *straggler = delay ? delay->straggler : &(struct rank_loop){0};
    json_auto_t *place = describe_location(rows, loop->thread, &finding->where);

    put_row(rows, "finding", loop_summary_first_counted(finding->loop)->period.start_ns, place,
            OBJECT({"tid", number(loop->thread->tid)},
                   {"evaluation", json_boolean(loop->is_evaluation)}, {"hang", json_false()},
                   {"cause", text(category_info[finding->cause].key)},
                   {"lost_ns", number(finding->lost_ns)},
                   {"share", share(finding->lost_ns, finding->whole_ns)},
                   {"evidence", describe_evidence_lines(&finding->evidence)},
                   {"guessed", json_boolean(finding->is_guess)}, {"advice", text(finding->advice)},
                   {"straggler_host", text(straggler->host)},
                   {"straggler_rank", measured(straggler->has_rank, straggler->rank.rank)}));
}

static void put_hang(const struct rows *rows, const struct hang *hang)
{
    uint64_t lost_ns = period_length(hang->period);
    json_auto_t *place = describe_location(rows, hang->stuck, &hang->where);

    put_row(rows, "finding", hang->period.start_ns, place,
            OBJECT({"tid", number(hang->stuck->tid)}, {"evaluation", json_false()},
                   {"hang", json_true()}, {"cause", text(hang->info->key)},
                   {"lost_ns", number(lost_ns)},
                   {"share", share(lost_ns, period_length(rows->recording->period))},
                   {"evidence", describe_evidence_lines(&hang->evidence)},
                   {"guessed", json_false()}, {"advice", text(hang->info->advice)},
                   {"straggler_host", json_null()}, {"straggler_rank", json_null()}));
}

static void put_kernel(void *context, const struct kernel_sum *sum)
{
    const struct rows *rows = context;
    const struct model *model = rows->summary->model;
    const char *device_name = NULL;
    json_auto_t *process = describe_process(rows, sum->pid, thread_find(&model->threads, sum->pid));

    vector_for_each (device, &model->gpu.devices.all)
        if (device->id == sum->device)
            device_name = device->properties.name;
    put_row(rows, "kernel", sum->first_start_ns, process,
            OBJECT({"device", number(sum->device)}, {"device_name", text(device_name)},
                   {"name", text(sum->name)}, {"count", number(sum->count)},
                   {"total_ns", number(sum->total_ns)}, {"min_ns", number(sum->shortest_ns)},
                   {"max_ns", number(sum->longest_ns)}));
}

struct error *rows_write(const struct summary *summary, struct capture_reader *reader,
                         const char *capture_path, FILE *out)
{
    struct rows rows = {.out = out, .summary = summary, .recording = &summary->model->recording};

    snprintf(rows.run_id, sizeof(rows.run_id), "%016" PRIx64, compute_run_id(rows.recording));
    put_run(&rows, capture_path);
    vector_for_each (finding, &summary->findings)
        put_finding(&rows, finding);
    vector_for_each (hang, &summary->hangs)
        put_hang(&rows, hang);
    vector_for_each (loop_summary, &summary->loops) {
        const struct thread *thread = loop_summary->loop->thread;
        json_auto_t *process = describe_process(&rows, thread->pid, thread);

        vector_for_each (step, &loop_summary->steps)
            put_step(&rows, process, loop_summary, step);
    }
    return sum_kernels(summary, reader, put_kernel, &rows);
}
