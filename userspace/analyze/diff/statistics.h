// SPDX-License-Identifier: BSD-2-Clause
/*
 * Means of a value for each step, with 95% intervals. Steps are not independent, so the noise of a
 * mean is taken from the series' slowest cosine waves: drift shows in those, and bursts that come
 * round often, and so average out, do not. docs/reference/diff.md has the reasons.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define MAX_WAVES 12
#define CONFIDENCE 0.95

/* What a value at one place counts for in each of a series' sums. */
struct series_weights {
    double weights[1 + MAX_WAVES];
};

/* A zeroed one has 0 at every place. Its size is fixed, however many steps there are. */
struct series {
    double sums[1 + MAX_WAVES]; /* its mean, then its waves */
};

struct series_weights series_weights_of(size_t index, size_t count);

/* Places may come in any order, and more than once. */
void series_add(struct series *series, const struct series_weights *place, double value);

struct estimate {
    double value;
    double low;
    double high;
    bool has_interval; /* else low and high are the value */
};

struct estimate estimate_mean(const struct series *series, size_t count);

/* `count` is the shorter's. What the two have at the same places, such as a checkpoint, cancels. */
struct estimate estimate_difference(const struct series *before, const struct series *after,
                                    size_t count);

/* The same for after / before - 1, for means that are above 0. */
struct estimate estimate_growth(const struct series *before, const struct series *after,
                                size_t count);

/* 1 or -1 if the whole interval lies on that side of 0; else 0. */
int estimate_sign(struct estimate estimate);
