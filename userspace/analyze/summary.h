// SPDX-License-Identifier: BSD-2-Clause
/* A whole capture, analysed: what every report and export is made from. */
#pragma once

#include "analyze/analysis.h"
#include "analyze/loop_summary.h"
#include "capture/reader.h"

#define ACTIVITY_BUCKETS 65536

/* How many timeline events fall in each slice of the recording, roughly. */
struct activity {
    struct period period;
    uint64_t bucket_ns;
    uint64_t *events_before; /* ACTIVITY_BUCKETS + 1 running totals */
};

struct summary {
    struct analysis *analysis;
    const struct model *model;
    VECTOR(struct loop_summary) loops; /* the most time first */
    struct activity activity;
    char *no_gpu_reason; /* NULL if GPU work was recorded */
    VECTOR(char *) warnings;
};

/* Deinit the summary even if this fails. */
MUST_CHECK struct error *summary_init(struct summary *summary, struct capture_reader *reader);
void summary_deinit(struct summary *summary);
#define AUTO_SUMMARY CLEANUP(summary_deinit)

/* The probes' time in the job's own threads: their events times the benchmark's cost for each. */
uint64_t summary_probe_cost_ns(const struct summary *summary);
