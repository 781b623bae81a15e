// SPDX-License-Identifier: BSD-2-Clause
/* Chooses how often the sampler sweeps and takes stacks, so that it stays within its CPU budget. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/clock.h"
#include "formats/vocabulary.h"

/* The shortest periods. Steps that are inferred need dense samples. Marked steps do not. */
#define DENSE_SWEEP_NS (4 * MILLISECOND)
#define SPARSE_SWEEP_NS (10 * MILLISECOND)

struct sweep_rate {
    bool is_light;
    bool is_dense; /* the caller sets these three */
    bool is_importing;
    size_t threads;

    uint64_t sparse_sweeps;
    uint64_t period_ns;
    uint64_t stack_spacing_ns; /* the least time between two stacks of one thread */
    uint64_t stack_cpu_ns;     /* the caller adds the CPU time that those stacks take */

    double sweep_cpu_ns; /* the usual cost of one sweep */
    double excess_ns;    /* CPU time beyond the budget, which later sweeps must make up for */
    uint64_t swept_ns, swept_cpu_ns; /* the totals at the previous sweep */
    uint64_t began_ns;
    uint64_t burst_end_cpu_ns; /* sweeps are dense until this CPU time */
    uint64_t spaced_ns;        /* when stack_spacing_ns was last set */
};

void sweep_rate_init(struct sweep_rate *rate, enum level level, uint64_t now_ns, uint64_t cpu_ns);
/* Call after each sweep, with the collector's CPU time at the sweep's start and now. */
void sweep_rate_adjust(struct sweep_rate *rate, uint64_t now_ns, uint64_t began_cpu_ns,
                       uint64_t cpu_ns);
