// SPDX-License-Identifier: BSD-2-Clause
/*
 * How closely the job is watched. Inferring steps takes several stacks in each, and explaining
 * steps that are marked does not, so we begin with every clue and drop them as marks appear.
 */
#pragma once

#include "capture/writer.h"
#include "collect/samplers.h"

struct sampling {
    struct probes *probes;
    struct capture_writer *writer;
    bool takes_samples;
    bool has_many_jobs;        /* then the probes decide for each thread, and we leave it to them */
    struct samplers *samplers; /* NULL if there are none */
    enum step_clues clues;
    uint64_t changed_ns;
    uint64_t marked_ns; /* when there was last a sign that steps are marked */
    uint64_t jitted_calls;
};

void sampling_init(struct sampling *sampling, struct probes *probes, bool takes_samples,
                   bool has_many_jobs, struct capture_writer *writer);
void sampling_deinit(struct sampling *sampling);

/* The job has loaded a framework, or made a mark of its own. */
void sampling_expect_marks(struct sampling *sampling);

/* Looks at what the frameworks have marked since the last call. */
void sampling_review(struct sampling *sampling);
