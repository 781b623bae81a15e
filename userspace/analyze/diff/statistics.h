// SPDX-License-Identifier: BSD-2-Clause
/*
 * Means of per-step values, with 95% confidence intervals. Steps are not independent, so the noise
 * of a mean is estimated from the series' lowest-frequency cosine components, called waves here.
 * Slow drift shows up in those components. Frequent bursts average out, and do not show up.
 * docs/reference/diff.md has the reasons.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define MAX_WAVES 12
#define CONFIDENCE 0.95

/* The weight of one step's value in each of a series' sums. */
struct series_weights {
    double weights[1 + MAX_WAVES];
};

/*
 * A zeroed series has the value 0 at every step. Its size does not depend on the number of steps.
 */
struct series {
    double sums[1 + MAX_WAVES]; /* the mean, then the coefficient of each wave */
};

struct series_weights series_weights_of(size_t index, size_t count);

/* Steps may be added in any order, and more than once. */
void series_add(struct series *series, const struct series_weights *weights, double value);

struct estimate {
    double value;
    double low;
    double high;
    bool has_interval; /* if false, low and high equal the value */
};

struct estimate estimate_mean(const struct series *series, size_t count);

/*
 * Estimates after - before. `count` is the length of the shorter series. A cost that both series
 * have at the same position, such as saving a model checkpoint, cancels out.
 */
struct estimate estimate_difference(const struct series *before, const struct series *after,
                                    size_t count);

/*
 * Estimates after / before - 1. `count` is the length of the shorter series. Both means must be
 * above 0.
 */
struct estimate estimate_growth(const struct series *before, const struct series *after,
                                size_t count);

/* 1 or -1 if the whole interval lies on that side of 0; else 0. */
int estimate_sign(struct estimate estimate);
