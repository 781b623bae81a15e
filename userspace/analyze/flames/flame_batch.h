// SPDX-License-Identifier: BSD-2-Clause
/* What the two makers of flame samples share: a batch, in which like samples are summed. */
#pragma once

#include "analyze/flames/flames.h"
#include "analyze/flames/operator_stacks.h"

struct flame_batch {
    const struct summary *summary;
    struct flame_table *table;
    struct operator_stacks operators;
    struct batch_entry *entries;
    flame_sink *sink;
    void *context;
};

/* The sample's thread and resource may be those of a second reading. */
void flame_batch_add(struct flame_batch *batch, struct flame_sample sample);

/* Hands them on with this loop and step, and leaves the batch empty. */
void flame_batch_flush(struct flame_batch *batch, const struct loop_summary *loop,
                       const struct step *step);

/* All but its loop and step. */
struct flame_sample flame_of_segment(struct flame_batch *batch, const struct segment *segment,
                                     bool has_states);

MUST_CHECK struct error *read_step_flames(struct flame_batch *batch, struct capture_reader *reader);
MUST_CHECK struct error *read_thread_flames(struct flame_batch *batch,
                                            struct capture_reader *reader);
