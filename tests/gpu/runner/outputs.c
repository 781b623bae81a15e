// SPDX-License-Identifier: BSD-2-Clause
#include "outputs.h"

#include "capture/reader.h"
#include "capture/run_directory.h"
#include "tests/gpu/contract.h"

static uint64_t key_of(uint32_t pid, uint32_t correlation)
{
    return (uint64_t)pid << 32 | correlation;
}

static void keep_status(struct trace *trace, const struct gpu_status_record *status)
{
    if (status->state == GPU_TRACING)
        replace_string(&trace->cupti, status->detail ?: "");
    else if (status->state == GPU_CUT_SHORT)
        replace_string(&trace->cut_short, status->detail ?: "");
}

static void keep(void *context, const struct record *record)
{
    struct trace *trace = context;

    if (record->kind == RECORD_START) {
        replace_string(&trace->no_probes, record->start.no_probes_reason);
    } else if (record->kind == RECORD_GPU_STATUS) {
        keep_status(trace, &record->gpu_status);
    } else if (record->kind == RECORD_GPU_DEVICE) {
        replace_string(&trace->device, record->gpu_device.name);
    } else if (record->kind == RECORD_GPU_CALL && record->gpu_call.kind != GPU_CALL_OVERHEAD) {
        const struct gpu_call_record *call = &record->gpu_call;

        vector_push(&trace->calls,
                    (struct traced_call){key_of(call->pid, call->correlation), call->tid});
    } else if (record->kind == RECORD_GPU_OP) {
        struct traced_op op = {record->gpu_op,
                               {record->time_ns - record->gpu_op.duration_ns, record->time_ns}};

        op.record.name = copy_string(op.record.name ?: "");
        vector_push(&trace->ops, op);
    }
}

static int compare_starts(const void *left, const void *right)
{
    const struct traced_op *a = left, *b = right;

    return COMPARE(a->period.start_ns, b->period.start_ns);
}

/* Apart from the tracer's own join, so that it judges CUPTI's ids and not our model. */
static void join(struct trace *trace)
{
    vector_sort(&trace->calls, compare_u64);
    vector_sort(&trace->ops, compare_starts);
    vector_for_each (op, &trace->ops) {
        uint64_t key = key_of(op->record.pid, op->record.correlation);
        size_t at = vector_partition(&trace->calls, call, call->key < key);

        if (at < trace->calls.count && trace->calls.items[at].key == key)
            op->launcher_tid = trace->calls.items[at].tid;
        trace->orphans += !op->launcher_tid;
        trace->kernels += strcmp(op->record.name, KERNEL_NAME) == 0;
    }
}

static struct error *read_report(const char *name, json_t **report)
{
    AUTO_FREE char *job_name = format_string("%s-report", name);
    AUTO_FREE char *path = format_string("%s.out", job_name);
    struct job job = {job_name, JOB_ALWAYS, {setting.tracer, "report", "--json", name}};
    struct error *error = job_run(&job);
    json_error_t problem;

    if (error)
        return error;
    *report = json_load_file(path, 0, &problem);
    return *report ? NULL : error_new("cannot read %s: %s", path, problem.text);
}

struct error *trace_read(const char *name, struct trace *trace)
{
    AUTO_FREE char *path = NULL;
    AUTO_CAPTURE struct capture_reader *reader = NULL;
    struct error *error = run_find(name, &path) ?: capture_open(path, &reader);

    error = error ?: capture_read(reader, keep, trace);
    join(trace);
    return error ?: read_report(name, &trace->report);
}

struct error *trace_job(struct job *job, struct trace *trace)
{
    job->flags |= JOB_RECORDED;
    return job_run(job) ?: trace_read(job->name, trace);
}

struct error *trace_require_gpu(const struct trace *trace)
{
    const char *reason = text_in(json_object_get(trace->report, "gpu"), "reason");

    if (trace->ops.count)
        return NULL;
    return error_new("no GPU work was recorded: %s",
                     *reason ? reason : trace->cut_short ?: "CUPTI started, and delivered none");
}

void trace_deinit(struct trace *trace)
{
    vector_for_each (op, &trace->ops)
        free((char *)op->record.name);
    vector_deinit(&trace->ops);
    vector_deinit(&trace->calls);
    free(trace->cupti);
    free(trace->cut_short);
    free(trace->no_probes);
    free(trace->device);
    json_decref(trace->report);
}

json_t *trace_steps(const struct trace *trace)
{
    return json_object_get(json_array_get(json_object_get(trace->report, "loops"), 0), "steps");
}

json_t *read_fixture(const char *name)
{
    AUTO_LINES struct lines lines = read_lines(name, ".jsonl");
    json_t *fixture = json_array();

    vector_for_each (line, &lines)
        json_array_append_new(fixture, json_loads(*line, 0, NULL));
    return fixture;
}

const char *text_in(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

long number_in(const json_t *object, const char *key)
{
    return (long)json_integer_value(json_object_get(object, key));
}
