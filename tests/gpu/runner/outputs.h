// SPDX-License-Identifier: BSD-2-Clause
/* What a job left behind: its capture, the report on that, and its fixture. */
#pragma once

#include <jansson.h>

#include "base/vector.h"
#include "formats/records.h"
#include "jobs.h"

#define AUTO_JSON CLEANUP(json_decrefp)

struct traced_op {
    struct gpu_op_record record; /* with a name of its own */
    struct period period;
    uint32_t launcher_tid; /* 0 if no call has its id */
};

struct traced_call {
    uint64_t key; /* the process and the correlation id */
    uint32_t tid;
};

struct trace {
    VECTOR(struct traced_op) ops; /* by start */
    VECTOR(struct traced_call) calls;
    char *cupti;     /* the library that the agent started, or NULL */
    char *cut_short; /* why the GPU's data ends early, or NULL */
    char *no_probes; /* why the kernel's probes did not run, or NULL */
    char *device;    /* its name, or NULL */
    long kernels;    /* the workload's */
    long orphans;    /* operations without a call */
    json_t *report;
};

/* Also keeps the report, as NAME-report.out. */
MUST_CHECK struct error *trace_read(const char *name, struct trace *trace);

/* Runs the job under `stallplane record`, and reads the result. */
MUST_CHECK struct error *trace_job(struct job *job, struct trace *trace);

/* An error, with the tracer's reason, if no GPU work was recorded. */
MUST_CHECK struct error *trace_require_gpu(const struct trace *trace);

void trace_deinit(struct trace *trace);
#define AUTO_TRACE CLEANUP(trace_deinit)

/* The steps of the first loop. */
json_t *trace_steps(const struct trace *trace);

/* An array of its lines. */
json_t *read_fixture(const char *name);

/* These give "" and 0 for what is absent. */
const char *text_in(const json_t *object, const char *key);
long number_in(const json_t *object, const char *key);
