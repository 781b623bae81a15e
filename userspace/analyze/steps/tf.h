// SPDX-License-Identifier: BSD-2-Clause
/*
 * TensorFlow's and Keras's steps in one process: one for each batch fetched from a dataset. Each
 * dataset is a loop of its own, across epochs, which keeps validation out of training.
 */
#pragma once

#include "analyze/steps/loop_state.h"
#include "formats/records.h"

struct tf_steps {
    struct loop_table *loops;
    const struct thread *main_thread;
    struct period_set *main_inputs;
    struct tf_iterator *iterators;
    struct tf_dataset *datasets;
    struct tf_fetch *fetches;           /* by thread */
    VECTOR(struct tf_dataset *) active; /* those with a step open, or about to be */
};

void tf_steps_deinit(struct tf_steps *finder);
void tf_steps_mark(struct tf_steps *finder, const struct record *record);

/* No more marks will come. If the process has not ended, its open steps are unfinished. */
void tf_steps_finish(struct tf_steps *finder, bool has_ended, uint64_t latest_ns);

/* Drops the input waits that no step needs any more. */
void tf_steps_trim(struct tf_steps *finder, uint64_t now_ns);
