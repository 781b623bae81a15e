// SPDX-License-Identifier: BSD-2-Clause
/* Scales each interval by the ratio of its measured cost to its budget. */
#include "collect/sampler/sweep_rate.h"

#include <math.h>

#define BUDGET 0.022
#define LIGHT_BUDGET 0.005
#define STACKS_PART 0.4 /* of the budget; stacks also get what the sweeps leave */
#define ADJUST_PERIOD_NS (200 * MILLISECOND)
#define SPARSE_STACK_NS (15 * MILLISECOND) /* so that every other sweep takes stacks */
#define MAX_INTERVAL_NS (250 * MILLISECOND)
#define MAX_CHANGE 2.0 /* one costly moment, such as reading a library, must not thin the rest */

void sweep_rate_init(struct sweep_rate *rate, enum level level, uint64_t now_ns, uint64_t cpu_ns)
{
    *rate = (struct sweep_rate){
        .budget = level == LEVEL_LIGHT ? LIGHT_BUDGET : BUDGET,
        .is_dense = true,
        .period_ns = DENSE_SWEEP_NS,
        .adjusted_ns = now_ns,
        .adjusted_cpu_ns = cpu_ns,
    };
}

static uint64_t scale(uint64_t interval_ns, double share, double budget, uint64_t min_ns)
{
    double factor = fmin(fmax(share / budget, 1 / MAX_CHANGE), MAX_CHANGE);

    return min_u64(max_u64((uint64_t)((double)interval_ns * factor), min_ns), MAX_INTERVAL_NS);
}

void sweep_rate_adjust(struct sweep_rate *rate, uint64_t now_ns, uint64_t cpu_ns)
{
    if (now_ns < rate->adjusted_ns + ADJUST_PERIOD_NS)
        return;
    double elapsed_ns = (double)(now_ns - rate->adjusted_ns);
    double stacks = (double)rate->stack_cpu_ns / elapsed_ns;
    double sweeps =
        (double)sub_sat(cpu_ns - rate->adjusted_cpu_ns, rate->stack_cpu_ns) / elapsed_ns;
    double stack_budget = fmax(rate->budget * STACKS_PART, rate->budget - sweeps);
    double sweep_budget = fmax(rate->budget * (1 - STACKS_PART), rate->budget - stacks);

    rate->period_ns = scale(rate->period_ns, sweeps, sweep_budget,
                            rate->is_dense ? DENSE_SWEEP_NS : SPARSE_SWEEP_NS);
    rate->stack_spacing_ns = scale(max_u64(rate->stack_spacing_ns, rate->period_ns / 2), stacks,
                                   stack_budget, rate->is_dense ? 0 : SPARSE_STACK_NS);
    rate->stack_cpu_ns = 0;
    rate->adjusted_ns = now_ns;
    rate->adjusted_cpu_ns = cpu_ns;
}
