// SPDX-License-Identifier: BSD-2-Clause
#include "collect/sampling.h"

#include "base/clock.h"

#define MARK_PATIENCE_NS (10 * SECOND) /* longer than a framework takes to import */

void sampling_deinit(struct sampling *sampling)
{
    if (sampling->samplers)
        samplers_destroy(take(sampling->samplers));
}

static void set_clues(struct sampling *sampling, enum step_clues clues)
{
    bool changes_rate = (clues == CLUES_ALL) != (sampling->clues == CLUES_ALL);

    if (clues == sampling->clues)
        return;
    sampling->clues = clues;
    sampling->changed_ns = monotonic_ns();
    AUTO_ERROR struct error *error =
        probes_set_clues(sampling->probes, clues, sampling->has_many_jobs);

    if (!error && sampling->takes_samples && changes_rate) {
        sampling_deinit(sampling);
        error = samplers_create(sampling->probes, clues == CLUES_ALL, &sampling->samplers);
    }
    if (error)
        capture_notice(sampling->writer, "There are no CPU samples: %s (run as root).",
                       error->message);
}

void sampling_begin(struct sampling *sampling)
{
    set_clues(sampling, CLUES_ALL);
}

void sampling_expect_marks(struct sampling *sampling)
{
    sampling->marked_ns = monotonic_ns();
    if (sampling->clues == CLUES_ALL && !sampling->stays_dense)
        set_clues(sampling, CLUES_FEW);
}

void sampling_review(struct sampling *sampling)
{
    if (sampling->clues == CLUES_NONE || sampling->stays_dense)
        return;
    uint64_t jitted_calls = probes_uprobe_hits(sampling->probes, UPROBE_JAX_CALL);

    if (probes_uprobe_hits(sampling->probes, UPROBE_TORCH_BACKWARD) ||
        probes_uprobe_hits(sampling->probes, UPROBE_TF_FETCH))
        set_clues(sampling, CLUES_NONE);
    else if (jitted_calls != sampling->jitted_calls)
        sampling_expect_marks(sampling);
    else if (monotonic_ns() > sampling->marked_ns + MARK_PATIENCE_NS)
        set_clues(sampling, CLUES_ALL); /* its loop is one that the framework does not mark */
    sampling->jitted_calls = jitted_calls;
}
