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
    bool has_many_jobs; /* then the probes decide for each thread */
    bool stays_dense;

    struct samplers *samplers; /* NULL if there are none */
    enum step_clues clues;
    uint64_t changed_ns;
    uint64_t marked_ns; /* when there was last a sign that steps are marked */
    uint64_t jitted_calls;
};

/* Fill in the first group of members, and zero the rest. */
void sampling_begin(struct sampling *sampling);
void sampling_deinit(struct sampling *sampling);

/* The job has loaded a framework, or made a mark of its own. */
void sampling_expect_marks(struct sampling *sampling);

/* Looks at what the frameworks have marked since the last call. */
void sampling_review(struct sampling *sampling);
