// SPDX-License-Identifier: BSD-2-Clause
/*
 * PyTorch's steps on one thread. A step begins at the first of a run of DataLoader fetches that is
 * followed by a backward. Counting fetches or optimiser steps instead goes wrong with gradient
 * accumulation, zipped loaders, GANs and the fetch that ends an epoch. docs/steps.md has the rest.
 */
#pragma once

#include "analyze/loop_state.h"
#include "model/observer.h"

#define REMEMBERED_FETCHES 256

/* The fetches since the last backward. A pass is those of them that follow one new iterator. */
struct fetch_run {
    size_t fetches;
    uint64_t start_ns;    /* where the previous step ends */
    uint64_t training_ns; /* where the next begins: later, if evaluation came between */
    size_t training_fetches;
    bool starts_with_iterator;
    bool pass_has_iterator;
    size_t pass_fetches;
    uint64_t pass_work_ns; /* between its fetches */
    uint64_t last_end_ns;
};

struct torch_steps {
    struct loop_table *loops;
    const struct thread *thread;
    struct period_set *inputs;
    struct loop_state *state;

    uint64_t iterator_ns;  /* of a new iterator that has not been fetched from; else NEVER */
    uint64_t fetch_serial; /* the outermost open fetch, or 0 */
    uint64_t fetch_start_ns;
    uint64_t optimizer_serial;
    struct fetch_run run;
    uint64_t *fetch_starts_ns; /* of the run's last REMEMBERED_FETCHES */
    struct recent fetches_per_step;

    /* The open step. */
    uint64_t start_ns; /* NEVER if there is none */
    bool has_fetch;
    uint64_t last_backward_ns; /* 0 until it has had one */
    /* Where it would be cut if fetches turn out not to mark the steps. */
    VECTOR(uint64_t) optimizer_ends_ns;
    VECTOR(uint64_t) backwards_ns;
    bool is_fetchless;
};

bool is_dataloader_fetch(const char *span_name);

void torch_steps_init(struct torch_steps *finder, struct loop_table *loops,
                      const struct thread *thread, struct period_set *inputs);
void torch_steps_deinit(struct torch_steps *finder);

void torch_steps_mark(struct torch_steps *finder, const struct record *record);
void torch_steps_span_begin(struct torch_steps *finder, const struct span *span);
void torch_steps_span_end(struct torch_steps *finder, const struct span *span);

/* No more marks will come. If the thread has not ended, its open step is unfinished. */
void torch_steps_finish(struct torch_steps *finder, bool has_ended, uint64_t latest_ns);
