// SPDX-License-Identifier: BSD-2-Clause
/*
 * PyTorch's steps on one thread. A step begins at the first of a run of DataLoader fetches that is
 * followed by a backward. Counting fetches or optimiser steps instead goes wrong with gradient
 * accumulation, zipped loaders, GANs and the fetch that ends an epoch. docs/reference/steps.md has
 * the rest.
 */
#pragma once

#include "analyze/steps/torch_fetches.h"
#include "model/observer.h"

struct torch_steps {
    struct loop_table *loops;
    const struct thread *thread;
    struct thread_marks *marks;
    struct loop_state *state;
    struct loop_state *evaluation; /* NULL until there is some */

    uint64_t iterator_ns;  /* of a new iterator that has not been fetched from; else NEVER */
    uint64_t fetch_serial; /* the outermost open fetch, or 0 */
    uint64_t optimizer_serial;
    struct fetch_run run;

    /* The open step. */
    uint64_t start_ns; /* NEVER if there is none */
    bool has_fetch;
    uint64_t last_backward_ns; /* 0 until it has had one */
    /* Where it would be cut if fetches turn out not to mark the steps. */
    VECTOR(uint64_t) optimizer_ends_ns;
    VECTOR(uint64_t) backwards_ns;
    bool is_fetchless;
    int64_t first_optimizer; /* of several that take turns, the one whose steps are counted */
    unsigned other_optimizer_steps; /* since its last */
    bool has_trained;               /* it has stored gradients, or stepped an optimiser */
    uint64_t
        gradient_ns;   /* of a pass that only returned gradients, and has not been counted; or 0 */
    uint64_t graph_ns; /* the same, of a launch of a CUDA graph */
    bool has_partial_graphs; /* a backward pass has followed one, so they are not whole steps */
};

bool is_dataloader_fetch(const char *span_name);

/* The finder fills in the thread's marked time. */
void torch_steps_init(struct torch_steps *finder, struct loop_table *loops,
                      const struct thread *thread, struct thread_marks *marks);
void torch_steps_deinit(struct torch_steps *finder);

void torch_steps_mark(struct torch_steps *finder, const struct record *record);
void torch_steps_graph_launch(struct torch_steps *finder, uint64_t time_ns);
void torch_steps_span_begin(struct torch_steps *finder, const struct span *span);
void torch_steps_span_end(struct torch_steps *finder, const struct span *span);

/* When the fetch that is under way began, or NEVER. */
uint64_t torch_steps_open_fetch_ns(const struct torch_steps *finder);

/* No more marks will come. If the thread has not ended, its open step is unfinished. */
void torch_steps_finish(struct torch_steps *finder, bool has_ended, uint64_t latest_ns);
