// SPDX-License-Identifier: BSD-2-Clause
/* A union of periods, kept sorted and disjoint. A zeroed set is empty. */
#pragma once

#include "base/clock.h"
#include "base/vector.h"

struct period_set {
    VECTOR(struct period) periods;
};

/* Returns by how many ns the union grew. Fastest for a period at or near the end. */
uint64_t period_set_add(struct period_set *set, struct period period);

/* The index of the first period that ends after `time_ns`. */
size_t period_set_seek(const struct period_set *set, uint64_t time_ns);

uint64_t period_set_overlap(const struct period_set *set, struct period period);

/*
 * Coarsens the periods in `range`, to save memory. It replaces consecutive periods that together
 * fit in `span_ns` with one period, which has the first one's start and their total length.
 */
void period_set_coarsen(struct period_set *set, struct period range, uint64_t span_ns);
void period_set_forget_before(struct period_set *set, uint64_t time_ns);
void period_set_deinit(struct period_set *set);
