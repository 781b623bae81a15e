// SPDX-License-Identifier: BSD-2-Clause
/* Chooses how often the sampler sweeps and takes stacks, so that it stays within its CPU budget. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"
#include "formats/vocabulary.h"

/* Steps that are inferred need dense samples. Marked steps do not. */
#define DENSE_SWEEP_NS (4 * MILLISECOND)
#define SPARSE_SWEEP_NS (10 * MILLISECOND)

struct sweep_rate {
    double budget; /* the share of a CPU for sweeps and stacks together */
    bool is_dense;
    uint64_t period_ns;
    uint64_t stack_spacing_ns; /* the least time between two stacks of one thread */
    uint64_t stack_cpu_ns;     /* the caller adds the CPU time that stacks take */
    /* The totals at the last adjustment. */
    uint64_t adjusted_ns;
    uint64_t adjusted_cpu_ns;
};

void sweep_rate_init(struct sweep_rate *rate, enum level level, uint64_t now_ns, uint64_t cpu_ns);
/* `cpu_ns` is the sampler's CPU time so far. */
void sweep_rate_adjust(struct sweep_rate *rate, uint64_t now_ns, uint64_t cpu_ns);
