// SPDX-License-Identifier: BSD-2-Clause
/*
 * The period is the usual cost of a sweep divided by the budget. Occasional work, such as reading a
 * library or looking up a peer, is made up for slowly, so that it leaves no hole in the samples.
 */
#include "collect/sampler/sweep_rate.h"

#include <math.h>

/* Shares of one CPU. */
#define FULL_BUDGET 0.026
#define LONG_RUN_BUDGET 0.015 /* once marked steps have had LONG_RUN_SWEEPS */
#define LIGHT_BUDGET 0.005
#define THREADS_PER_BUDGET 500 /* a job with more threads gets proportionally more */
#define MAX_BUDGET_SCALE 2.5

/* Parts of the budget. */
#define DENSE_STACKS_PART 0.2 /* this leaves out the main thread's, which each sweep takes */
#define SPARSE_STACKS_PART 0.35
#define MIN_SWEEPS_PART 0.5 /* however much there is to make up for */

#define LONG_RUN_SWEEPS 1000
#define IMPORT_SWEEP_NS (40 * MILLISECOND)   /* this saves time for the loop's first seconds */
#define BRIEF_IMPORTS_NS (150 * MILLISECOND) /* as of a script that needs no framework */
#define OVERRUN_SPREAD_NS (8 * SECOND)       /* over which time beyond the budget is made up for */
#define SAVINGS_SPREAD_NS (2 * SECOND)       /* over which time that was saved is used */
#define MAX_SAVED_NS (60 * MILLISECOND)
#define SWEEP_WEIGHT 0.05   /* of each sweep in the usual cost */
#define MAX_SWEEP_RATIO 2.5 /* of a sweep's cost to the usual; the rest is occasional work */
/* A job may last under a second, so the sweeps are dense until they have taken this much. */
#define START_BURST_NS (30 * MILLISECOND)
#define MAX_WAKE_UP_NS (100 * MICROSECOND)
#define FIRST_SWEEP_CPU_NS (100 * MICROSECOND)
#define SPACING_PERIOD_NS (200 * MILLISECOND)
#define MAX_SPACING_CHANGE 2.0
#define MAX_INTERVAL_NS (250 * MILLISECOND)

void sweep_rate_init(struct sweep_rate *rate, enum level level, uint64_t now_ns, uint64_t cpu_ns)
{
    *rate = (struct sweep_rate){
        .is_light = level == LEVEL_LIGHT,
        .is_dense = true,
        .period_ns = DENSE_SWEEP_NS,
        .sweep_cpu_ns = FIRST_SWEEP_CPU_NS,
        .swept_ns = now_ns,
        .swept_cpu_ns = cpu_ns,
        .spaced_ns = now_ns,
        .began_ns = now_ns,
        .burst_end_cpu_ns = level == LEVEL_LIGHT ? 0 : cpu_ns + START_BURST_NS,
    };
}

static double clamp(double value, double low, double high)
{
    return fmin(fmax(value, low), high);
}

static double budget_of(const struct sweep_rate *rate)
{
    double scale = clamp((double)rate->threads / THREADS_PER_BUDGET, 1, MAX_BUDGET_SCALE);

    if (rate->is_light)
        return LIGHT_BUDGET;
    return scale * (rate->is_dense || rate->sparse_sweeps < LONG_RUN_SWEEPS ? FULL_BUDGET
                                                                            : LONG_RUN_BUDGET);
}

static void adjust_stack_spacing(struct sweep_rate *rate, uint64_t now_ns)
{
    double share = (double)rate->stack_cpu_ns / (double)(now_ns - rate->spaced_ns);
    double budget = budget_of(rate) * (rate->is_dense ? DENSE_STACKS_PART : SPARSE_STACKS_PART);
    double factor = clamp(share / budget, 1 / MAX_SPACING_CHANGE, MAX_SPACING_CHANGE);
    double spacing_ns = (double)max_u64(rate->stack_spacing_ns, rate->period_ns / 2) * factor;

    rate->stack_spacing_ns = min_u64((uint64_t)spacing_ns, MAX_INTERVAL_NS);
    rate->stack_cpu_ns = 0;
    rate->spaced_ns = now_ns;
}

void sweep_rate_adjust(struct sweep_rate *rate, uint64_t now_ns, uint64_t began_cpu_ns,
                       uint64_t cpu_ns)
{
    double spent_ns = (double)(cpu_ns - rate->swept_cpu_ns), budget = budget_of(rate);
    double earned_ns = budget * (double)(now_ns - rate->swept_ns);
    /* Leave out the collector's other work, which fewer sweeps would not reduce. */
    double sweep_ns = fmin(spent_ns, (double)(cpu_ns - began_cpu_ns + MAX_WAKE_UP_NS));

    rate->sweep_cpu_ns +=
        SWEEP_WEIGHT * (fmin(sweep_ns, MAX_SWEEP_RATIO * rate->sweep_cpu_ns) - rate->sweep_cpu_ns);
    rate->excess_ns = clamp(rate->excess_ns + spent_ns - earned_ns, -(double)MAX_SAVED_NS,
                            budget * OVERRUN_SPREAD_NS);
    double correction =
        rate->excess_ns / (double)(rate->excess_ns > 0 ? OVERRUN_SPREAD_NS : SAVINGS_SPREAD_NS);
    double share = fmax(budget - correction, budget * MIN_SWEEPS_PART);

    rate->period_ns =
        (uint64_t)clamp(rate->sweep_cpu_ns / share,
                        rate->is_dense ? DENSE_SWEEP_NS : SPARSE_SWEEP_NS, MAX_INTERVAL_NS);
    if (rate->is_importing && now_ns > rate->began_ns + BRIEF_IMPORTS_NS)
        rate->period_ns = max_u64(rate->period_ns, IMPORT_SWEEP_NS);
    else if (cpu_ns < rate->burst_end_cpu_ns)
        rate->period_ns = DENSE_SWEEP_NS;
    rate->sparse_sweeps += !rate->is_dense;
    rate->swept_ns = now_ns;
    rate->swept_cpu_ns = cpu_ns;
    if (now_ns >= rate->spaced_ns + SPACING_PERIOD_NS)
        adjust_stack_spacing(rate, now_ns);
}
