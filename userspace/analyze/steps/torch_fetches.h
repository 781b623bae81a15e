// SPDX-License-Identifier: BSD-2-Clause
/* The DataLoader fetches between two backward passes, and which of them are evaluation. */
#pragma once

#include "analyze/steps/loop_state.h"

struct fetch {
    struct period period; /* from its new iterator, if it is the first of one */
    int64_t iterator;     /* 0 without Python's frames */
    bool has_new_iterator;
    bool has_raised;
    bool is_evaluation;
};

struct fetch_run {
    VECTOR(struct fetch) fetches;
    VECTOR(int64_t) trainers; /* the iterators that fed the last step */
    struct recent fetches_per_step;
};

void fetch_run_deinit(struct fetch_run *run);

bool fetch_run_knows_iterators(const struct fetch_run *run);

/*
 * Sets is_evaluation, and returns the index of the first fetch of the next step: the count, if it
 * has none. `backward_ns` is NEVER if no backward follows.
 */
size_t fetch_run_classify(struct fetch_run *run, uint64_t backward_ns, bool is_fed_otherwise);

bool is_dataloader_fetch(const char *span_name);
