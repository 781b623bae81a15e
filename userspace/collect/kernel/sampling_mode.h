// SPDX-License-Identifier: BSD-2-Clause
/*
 * Chooses the sampling mode. Several samples per step are needed to infer steps, but not to explain
 * steps that are marked. So sampling is dense except while the job marks steps.
 */
#pragma once

#include "capture/writer.h"
#include "formats/probe_events.h"

struct sampling_controller {
    struct capture_writer *writer;
    bool takes_samples;
    bool has_many_jobs; /* if so, the probes choose the mode for each thread */
    bool has_step_function;
    bool stays_dense; /* sampling is dense even while the job marks steps */

    enum sampling_mode mode;
    uint64_t changed_ns;           /* when `mode` last changed */
    uint64_t marked_ns;            /* when a mark was last noticed; 0 if none has been */
    uint64_t mark_gap_ns;          /* the longest recent gap between two marks */
    uint64_t framework_mark_count; /* PyTorch's backward passes and tf.data's fetches so far */
    uint64_t framework_marked_ns;  /* when that count last rose */
    uint64_t jitted_call_count;    /* JAX's calls of compiled functions so far */
    bool has_new_step; /* an agent or a uprobe has marked a step since the last update */
};

/* Before calling this, set the first group of members and zero the rest. */
void sampling_begin(struct sampling_controller *sampling);

/* Call when a CPU has come online. */
void sampling_reopen_events(struct sampling_controller *sampling);

/* Updates the mode according to the marks since the last call. Call it after each drain. */
void sampling_update(struct sampling_controller *sampling, bool has_uprobes);
