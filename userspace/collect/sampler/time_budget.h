// SPDX-License-Identifier: BSD-2-Clause
/* Limits how much time the sampler spends on lookups whose cost grows with the host. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

/* A zeroed budget is full. */
struct time_budget {
    uint64_t repaid_ns; /* when the time spent so far will have been earned back */
};

#define BUDGET_DIVISOR 1000               /* each budget is 0.1% of a CPU */
#define BUDGET_BURST_NS (4 * MILLISECOND) /* how much may be spent at once */

static inline bool budget_allows(const struct time_budget *budget, uint64_t now_ns)
{
    return budget->repaid_ns <= now_ns + BUDGET_BURST_NS * BUDGET_DIVISOR;
}

/* Charges the CPU time since `began_cpu_ns`, which came from budget_clock_ns. */
static inline void budget_charge(struct time_budget *budget, uint64_t began_cpu_ns)
{
    uint64_t spent_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_cpu_ns;

    budget->repaid_ns = max_u64(budget->repaid_ns, monotonic_ns()) + spent_ns * BUDGET_DIVISOR;
}

static inline uint64_t budget_clock_ns(void)
{
    return clock_ns(CLOCK_THREAD_CPUTIME_ID);
}
