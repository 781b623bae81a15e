// SPDX-License-Identifier: BSD-2-Clause
/* Whether the report names the cause that was planted, in a C job and in PyTorch. */
#include "base/text.h"
#include "checks.h"
#include "outputs.h"
#include "table.h"

static const struct plant {
    const char *name;
    const char *causes; /* of which the first finding must be one; NULL if there must be none */
} plants[] = {
    {"healthy"},
    {"loader", " sleep input "}, /* without the kernel's probes, a wait for input has no cause */
    {"launch_bound", " launch_bound "},
    {"gpu_sync", " gpu_sync "},
    {"gpu_copy", " gpu_copy "},
};

static void judge_verdict(const struct plant *plant, const char *name, const struct trace *trace)
{
    const json_t *finding = json_array_get(json_object_get(trace->report, "findings"), 0);
    const char *evidence =
        json_string_value(json_array_get(json_object_get(finding, "evidence"), 0));
    long steps = (long)json_array_size(trace_steps(trace));
    bool is_right = plant->causes ? is_listed(plant->causes, text_in(finding, "cause")) : !finding;

    if (steps != answer(name, "steps"))
        row(FAILED, plant->name, "%ld of %ld steps were found", steps, answer(name, "steps"));
    else if (finding)
        expect(is_right, plant->name, "%s, %.0f%% of step time: %s", text_in(finding, "cause"),
               100 * json_number_value(json_object_get(finding, "share")), evidence ?: "");
    else
        expect(is_right, plant->name, "no finding in %ld steps", steps);
}

void check_causes(void)
{
    for (const struct plant *plant = plants; plant < plants + ARRAY_LENGTH(plants); plant++) {
        AUTO_FREE char *name = format_string("planted-%s", plant->name);
        AUTO_TRACE struct trace trace = {0};
        struct job *job = WORKLOAD(name, 0, "planted", plant->name);

        if (went_well(plant->name, trace_job(job, &trace) ?: trace_require_gpu(&trace)))
            judge_verdict(plant, name, &trace);
    }
}

struct torch {
    const char *python;
    const char *script;
    bool is_on_gpu;
};

static bool trace_torch(const struct torch *torch, const char *which, const char *name,
                        struct trace *trace)
{
    struct job job = {name, JOB_OWN_CUDA | JOB_SLOW, {torch->python, torch->script, which}};
    struct error *error = trace_job(&job, trace);

    if (!went_well(which, error ?: torch->is_on_gpu ? trace_require_gpu(trace) : NULL))
        return false;
    /* Even so, the job has shown that it runs, and a slow loader is slow on any device. */
    if (!torch->is_on_gpu && strcmp(which, "loader") != 0) {
        long steps = (long)json_array_size(trace_steps(trace));

        row(steps == answer(name, "steps") ? SKIPPED : FAILED, which,
            "PyTorch has no GPU; on the CPU, %ld of %ld steps were found", steps,
            answer(name, "steps"));
        return false;
    }
    return true;
}

/* The fragments are of the names that a library gives its kernels. */
static void judge_library(const char *library, const struct trace *trace,
                          const char *const *fragments)
{
    long kernels = 0, nodes = 0;

    vector_for_each (op, &trace->ops) {
        const char *const *fragment = fragments;

        while (*fragment && !strcasestr(op->record.name, *fragment))
            fragment++;
        kernels += *fragment != NULL;
        nodes += op->record.graph != 0;
    }
    enum outcome outcome = kernels ? PASSED : SKIPPED;

    row(trace->orphans || !nodes ? FAILED : outcome, library,
        "%ld kernels have its names, and %ld are a graph's; %ld of %zu operations have no call "
        "(%s)",
        kernels, nodes, trace->orphans, trace->ops.count, trace->cupti ?: "");
}

/* Either client may end up with the records, but the report must not show a silent gap. */
static void judge_takeover(const char *name, const struct trace *trace)
{
    long steps = (long)json_array_size(trace_steps(trace)), measured = 0, empty = 0;
    const json_t *step;
    size_t i;

    json_array_foreach(trace_steps(trace), i, step)
    {
        const json_t *gpu = json_object_get(step, "gpu");

        measured += number_in(gpu, "kernels") > 0;
        empty += json_is_object(gpu) && !number_in(gpu, "kernels");
    }
    expect(steps == answer(name, "steps") && measured && !empty &&
               (measured == steps || trace->cut_short),
           "profiler",
           "%ld steps: %ld with kernels, %ld shown as empty; torch.profiler got %ld GPU events; %s",
           steps, measured, empty, answer(name, "profiler_gpu_events"),
           trace->cut_short ?: "no takeover was noticed");
}

static bool find_torch(struct torch *torch)
{
    struct job job = {"torch", JOB_OWN_CUDA | JOB_SLOW, {torch->python, torch->script, "describe"}};
    AUTO_ERROR struct error *error = job_run(&job);
    AUTO_FREE char *version = answer_text("torch", "version");

    torch->is_on_gpu = answer("torch", "on_gpu") > 0;
    if (error && job.status && !setting.python)
        row(SKIPPED, "PyTorch", "%s (name a Python that has it with --python)", error->message);
    else if (error)
        return went_well("PyTorch", take(error));
    else if (answer("torch", "has_nvtx") <= 0)
        row(SKIPPED, "PyTorch", "%s was built without CUDA (name another with --python)", version);
    else
        row(NOTED, "PyTorch", "%s, on the %s", version, torch->is_on_gpu ? "GPU" : "CPU");
    return !error && answer("torch", "has_nvtx") > 0;
}

static void try_plant(const struct torch *torch, const struct plant *plant)
{
    AUTO_FREE char *name = format_string("torch-%s", plant->name);
    AUTO_TRACE struct trace trace = {0};

    if (!trace_torch(torch, plant->name, name, &trace))
        return;
    judge_verdict(plant, name, &trace);
    if (!plant->causes)
        judge_library("cuBLAS and a graph", &trace, (const char *[]){"gemm", "nvjet", NULL});
}

void check_torch(void)
{
    AUTO_FREE char *bundled = format_string("%s/python/bin/python3", setting.bundle);
    AUTO_FREE char *script = format_string("%s/torch_job.py", setting.bundle);
    struct torch torch = {setting.python ?: access(bundled, X_OK) ? "python3" : bundled, script};
    AUTO_TRACE struct trace profiled = {0};
    AUTO_TRACE struct trace reduced = {0};

    if (!find_torch(&torch))
        return;
    for (size_t i = 0; i < ARRAY_LENGTH(plants); i++)
        try_plant(&torch, &plants[i]);
    if (trace_torch(&torch, "profiler", "torch-profiler", &profiled))
        judge_takeover("torch-profiler", &profiled);
    if (trace_torch(&torch, "collective", "torch-collective", &reduced))
        judge_library("NCCL", &reduced, (const char *[]){"nccl", "oneRank", NULL});
}
