// SPDX-License-Identifier: BSD-2-Clause
/*
 * A fetch run is the series of DataLoader fetches between two backward passes. This file classifies
 * each fetch as training or evaluation.
 */
#pragma once

#include "analyze/steps/loop_state.h"

struct fetch {
    struct period period;  /* an iterator's first fetch starts when the iterator is created */
    int64_t iterator;      /* the iterator's address; 0 without Python frames */
    bool has_new_iterator; /* this is its iterator's first fetch */
    bool has_raised;       /* it raised an exception, usually StopIteration */
    bool is_evaluation;
};

struct fetch_run {
    VECTOR(struct fetch) fetches;
    VECTOR(int64_t) training_iterators; /* the iterators that fed the last step */
    struct recent fetches_per_step;
};

void fetch_run_deinit(struct fetch_run *run);

/* Whether the iterator of every fetch is known. */
bool fetch_run_knows_iterators(const struct fetch_run *run);

/*
 * Sets each fetch's is_evaluation. Returns the index of the next step's first fetch, or the number
 * of fetches if that step has none. The run must not be empty. `backward_ns` is NEVER if no
 * backward pass follows. `is_fetchless` says that training has been getting its data without a
 * DataLoader.
 */
size_t fetch_run_classify(struct fetch_run *run, uint64_t backward_ns, bool is_fetchless);

bool is_dataloader_fetch(const char *span_name);
