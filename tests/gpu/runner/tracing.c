// SPDX-License-Identifier: BSD-2-Clause
/* Whether the tracer records what a job is known to have done. */
#include <signal.h>

#include "agent/cupti/cupti_abi.h"
#include "base/text.h"
#include "checks.h"
#include "outputs.h"
#include "table.h"
#include "tests/gpu/contract.h"

#define CLOCK_TOLERANCE_NS 20000 /* the GPU's times are interpolated */

/* The agent goes through all ids, and so past the last. The row `polls filtered` judges those. */
static bool is_expected_refusal(const char *call)
{
    return strcmp(call, "cuptiGetCallbackName") == 0 || ends_with(call, "Api");
}

static void judge_calls(const json_t *fixture)
{
    AUTO_FREE char *refusals = NULL;
    const json_t *line, *anchor = NULL;
    long calls = 0, refused = 0;
    size_t i;

    json_array_foreach(fixture, i, line)
    {
        const char *call = text_in(line, "call");
        long result = number_in(line, "result");

        if (!anchor && json_object_get(line, "timestamp"))
            anchor = line;
        calls += *call && !result;
        if (!*call || !result || is_expected_refusal(call) || refused++ >= 4)
            continue;
        AUTO_FREE char *refusal = format_string("%s returned %ld", call, result);

        text_append(&refusals, ", ", refusal);
    }
    expect(calls && !refused, "return codes", "CUPTI %ld: %ld calls succeeded and %ld failed%s%s",
           number_in(json_array_get(fixture, 0), "version"), calls, refused, refused ? ": " : "",
           refusals ?: "");
    if (anchor)
        row(NOTED, "first anchor", "cuptiGetTimestamp was CLOCK_MONOTONIC %+ld ns",
            number_in(anchor, "timestamp") - number_in(anchor, "began_ns"));
    else
        row(SKIPPED, "first anchor", "no call of cuptiGetTimestamp succeeded");
}

static void judge_counts(const char *name, const struct trace *trace)
{
    long copies = 0, bytes = 0, memsets = 0, misshapen = 0, misplaced = 0, right_steps = 0;
    long kernels = answer(name, "kernels"), steps = answer(name, "steps");
    long tid = answer(name, "tid");
    const json_t *step;
    size_t i;

    vector_for_each (op, &trace->ops) {
        const struct gpu_op_record *record = &op->record;
        bool is_copy = record->kind == GPU_COPY_TO_DEVICE || record->kind == GPU_COPY_TO_HOST;

        copies += is_copy;
        bytes += is_copy ? (long)record->bytes : 0;
        memsets += record->kind == GPU_MEMSET;
        misplaced += op->launcher_tid != tid;
        misshapen += record->kind == GPU_KERNEL &&
                     (record->grid_x != KERNEL_GRID || record->block_x != KERNEL_BLOCK ||
                      record->duration_ns < KNOWN_KERNEL_NS * 9 / 10);
    }
    json_array_foreach(trace_steps(trace), i, step) right_steps +=
        number_in(json_object_get(step, "gpu"), "kernels") * steps == kernels;

    expect(trace->kernels == kernels && !misshapen, "kernels",
           "%ld of %ld; %ld with the wrong shape or too short", trace->kernels, kernels, misshapen);
    expect(copies == answer(name, "copies") && bytes == answer(name, "copy_bytes") &&
               memsets == answer(name, "memsets"),
           "copies and memsets", "%ld of %ld copies, %ld of %ld bytes, %ld of %ld memsets", copies,
           answer(name, "copies"), bytes, answer(name, "copy_bytes"), memsets,
           answer(name, "memsets"));
    expect(!misplaced && right_steps == steps, "threads and steps",
           "%ld operations not from the launching thread; %ld of %ld steps have their kernels",
           misplaced, right_steps, steps);
    expect(trace->device, "device", "%s", trace->device ?: "CUPTI described none");
}

/* The bounds are the job's own readings, since CUPTI's calls would share a wrong clock. */
static void judge_times(const char *name, const struct trace *trace)
{
    AUTO_LINES struct lines lines = read_lines(name, ".out");
    long least_lag_ns = INT64_MAX, least_lead_ns = INT64_MAX, outside = 0;
    size_t next = 0;

    if (trace->kernels != answer(name, "kernels")) {
        row(SKIPPED, "clock", "kernels cannot be paired with launches while the counts differ");
        return;
    }
    vector_for_each (line, &lines) {
        if (!starts_with(*line, "between "))
            continue;
        while (next < trace->ops.count &&
               strcmp(trace->ops.items[next].record.name, KERNEL_NAME) != 0)
            next++;
        if (next == trace->ops.count)
            break;
        struct period period = trace->ops.items[next++].period;
        char *rest;
        long lag_ns = (long)period.start_ns - strtol(strchr(*line, ' '), &rest, 10);
        long lead_ns = strtol(rest, NULL, 10) - (long)period.end_ns;

        outside += lag_ns < -CLOCK_TOLERANCE_NS || lead_ns < -CLOCK_TOLERANCE_NS;
        least_lag_ns = lag_ns < least_lag_ns ? lag_ns : least_lag_ns;
        least_lead_ns = lead_ns < least_lead_ns ? lead_ns : least_lead_ns;
    }
    expect(next && !outside, "clock",
           "%ld kernels outside launch..sync; closest: %.1f us after launch, %.1f us before sync",
           outside, (double)least_lag_ns / 1e3, (double)least_lead_ns / 1e3);
}

/* The known job is too short for NVML to be sure to answer. */
static void judge_health(void)
{
    AUTO_TRACE struct trace trace = {0};
    struct job *job = WORKLOAD("health", 0, "busy");

    if (!went_well("NVML", trace_job(job, &trace)))
        return;
    const json_t *gpus = json_object_get(json_object_get(trace.report, "gpu"), "health"), *gpu;
    size_t i;

    json_array_foreach(gpus, i, gpu)
    {
        if (!json_is_true(json_object_get(gpu, "used")))
            continue;
        expect(number_in(gpu, "clock_mhz") && !json_array_size(json_object_get(gpu, "problems")),
               "NVML", "%ld of %ld MHz, %ld C, PCIe x%ld; %s", number_in(gpu, "clock_mhz"),
               number_in(gpu, "max_clock_mhz"), number_in(gpu, "max_temperature_c"),
               number_in(gpu, "pcie_width"),
               json_string_value(json_array_get(json_object_get(gpu, "problems"), 0))
                   ?: "no problem");
        return;
    }
    row(FAILED, "NVML", "it gave no reading of the job's GPU");
}

void check_start(void)
{
    AUTO_TRACE struct trace trace = {0};
    struct error *error = trace_job(WORKLOAD("known", JOB_TAPPED, "known"), &trace);
    AUTO_JSON json_t *fixture = read_fixture("known");

    if (trace.report)
        row(NOTED, "kernel probes", "%s", trace.no_probes ?: "they ran");
    bool has_gpu = went_well("injection", error ?: trace_require_gpu(&trace));

    if (has_gpu)
        row(PASSED, "injection", "the driver loaded the agent, and records came");
    judge_calls(fixture);
    if (has_gpu) {
        judge_counts("known", &trace);
        judge_times("known", &trace);
        judge_health();
    }
}

/* These are not tapped: the agent finds libcupti for itself. */
void check_exit(void)
{
    static const struct {
        const char *how;
        const char *row;
        int status;
    } exits[] = {
        {"return", "flush at exit"},
        {"fork", "forked workers"},
        {"kill", "SIGKILL", 128 + SIGKILL},
        {"reset", "reset, then exit"},
    };

    /* A forked child that calls exit runs NVIDIA's handlers too, and may hang without us. */
    if (went_well("workers, untraced", job_run(WORKLOAD("exit-control", 0, "exit", "fork"))))
        row(PASSED, "workers, untraced", "they exit cleanly");
    for (size_t i = 0; i < ARRAY_LENGTH(exits); i++) {
        AUTO_FREE char *name = format_string("exit-%s", exits[i].how);
        AUTO_TRACE struct trace trace = {0};
        struct job *job = WORKLOAD(name, 0, "exit", exits[i].how);

        job->status = exits[i].status;
        if (!went_well(exits[i].row, trace_job(job, &trace) ?: trace_require_gpu(&trace)))
            continue;
        expect(trace.kernels == answer(name, "kernels") && !trace.cut_short == !exits[i].status,
               exits[i].row, "%ld of %ld kernels; %s%s", trace.kernels, answer(name, "kernels"),
               trace.cut_short ? "cut short: " : "complete", trace.cut_short ?: "");
    }
}

static bool has_mapped(pid_t pid, const char *library)
{
    AUTO_FREE char *directory = format_string("/proc/%d/", pid);
    AUTO_LINES struct lines lines = read_lines(directory, "maps");

    vector_for_each (line, &lines)
        if (strstr(*line, library))
            return true;
    return false;
}

static void attach(pid_t pid, const char *name)
{
    AUTO_FREE char *pid_text = format_string("%d", pid);
    AUTO_TRACE struct trace trace = {0};
    struct job job = {name,
                      0,
                      {setting.tracer, "record", "--no-sudo", "-d", setting.is_double ? "1s" : "5s",
                       "-o", name, "--pid", pid_text}};

    if (!went_well(name, job_run(&job) ?: trace_read(name, &trace) ?: trace_require_gpu(&trace)))
        return;
    expect(trace.kernels && !trace.cut_short, name, "%ld kernels, %ld without a call; %s%s",
           trace.kernels, trace.orphans, trace.cut_short ? "cut short: " : "complete",
           trace.cut_short ?: "");
}

/* Attaching needs the kernel's probes, which a plain recording goes on without. */
static char *why_no_probes(void)
{
    AUTO_TRACE struct trace trace = {0};

    error_destroy(
        trace_job(&(struct job){"scratch-probes", 0, {setting.tracer, "--version"}}, &trace));
    return take(trace.no_probes);
}

void check_dormant(void)
{
    AUTO_FREE char *no_probes = why_no_probes();
    struct job *job = WORKLOAD("dormant", JOB_DORMANT, "steady");
    uint64_t deadline_ns = min_u64(monotonic_ns() + setting.limit_ns, setting.deadline_ns);

    if (!went_well("dormant", job_start(job)))
        return;
    while (answer("dormant", "ready") < 0 && !job_has_ended(job) && monotonic_ns() < deadline_ns)
        usleep(10000);
    if (answer("dormant", "ready") > 0) {
        bool has_agent = has_mapped(job->pid, "/libstallplane.so");
        bool has_cupti = has_mapped(job->pid, "/libcupti.so");

        expect(has_agent && !has_cupti, "dormant", "the agent is %sloaded, and libcupti is%s",
               has_agent ? "" : "not ", has_cupti ? "" : " not");
        if (no_probes) {
            row(SKIPPED, "attach", "%s", no_probes);
        } else {
            attach(job->pid, "attach-1");
            attach(job->pid, "attach-2");
        }
    }
    kill(job->pid, SIGTERM);
    if (went_well("the job goes on", job_finish(job)))
        row(PASSED, "the job goes on", "and exits with 0, after %ld kernels",
            answer("dormant", "kernels"));
}

/* Its four bytes, as they stand in the fixture. */
static char *correlation_in(const json_t *call)
{
    const char *bytes = text_in(call, "bytes");
    size_t at = 2 * offsetof(struct activity_call, correlation);

    return format_string("%.8s", strlen(bytes) > at ? bytes + at : "");
}

static void judge_filter(const json_t *fixture)
{
    AUTO_JSON json_t *runtime_ids = json_object();
    long calls = 0, polls = 0, nested = 0;
    const json_t *line;
    size_t i;

    json_array_foreach(fixture, i, line)
    {
        AUTO_FREE char *id = correlation_in(line);

        if (number_in(line, "kind") == ACTIVITY_RUNTIME_CALL)
            json_object_set_new(runtime_ids, id, json_true());
    }
    json_array_foreach(fixture, i, line)
    {
        AUTO_FREE char *id = correlation_in(line);
        long kind = number_in(line, "kind");

        calls += kind == ACTIVITY_RUNTIME_CALL || kind == ACTIVITY_DRIVER_CALL;
        polls += kind && strstr(text_in(line, "name"), "StreamQuery");
        nested += kind == ACTIVITY_DRIVER_CALL && json_object_get(runtime_ids, id);
    }
    expect(calls && !polls, "polls filtered", "%ld of CUPTI's %ld call records are polls", polls,
           calls);
    row(NOTED, "nested driver calls",
        "%ld driver records share an id with one of %zu runtime calls", nested,
        json_object_size(runtime_ids));
}

void check_join(void)
{
    AUTO_TRACE struct trace trace = {0};
    struct job *job = WORKLOAD("mixed", JOB_TAPPED, "mixed");

    if (!went_well("calls found", trace_job(job, &trace) ?: trace_require_gpu(&trace)))
        return;
    AUTO_JSON json_t *fixture = read_fixture("mixed");

    expect(!trace.orphans && trace.kernels == answer("mixed", "kernels"), "calls found",
           "%ld of %zu operations have no call; %ld of %ld kernels (runtime, driver and graphs)",
           trace.orphans, trace.ops.count, trace.kernels, answer("mixed", "kernels"));
    judge_filter(fixture);
}
