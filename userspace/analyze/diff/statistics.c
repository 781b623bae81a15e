// SPDX-License-Identifier: BSD-2-Clause
/* Cosine projections of a series, and the confidence intervals that follow from them. */
#include "analyze/diff/statistics.h"

#include <math.h>

#include "formats/array_length.h"

#define MIN_WAVES 4
/* Waves = this * count^(2/3). More waves give a narrower interval, but miss more drift. */
#define WAVES_FACTOR 0.4

/* Student's t at 0.975, for 1 degree of freedom and up. */
static const double t_quantiles[MAX_WAVES] = {
    12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228, 2.201, 2.179,
};

static size_t waves_of(size_t count)
{
    double waves = fmin(fmax(WAVES_FACTOR * pow((double)count, 2.0 / 3), MIN_WAVES), MAX_WAVES);

    return (size_t)fmin(waves, (double)count - 1);
}

struct series_weights series_weights_of(size_t index, size_t count)
{
    struct series_weights result = {.weights[0] = 1 / (double)count};
    double angle = M_PI * ((double)index + 0.5) / (double)count;

    for (size_t wave = waves_of(count); wave; wave--)
        result.weights[wave] = M_SQRT2 * cos((double)wave * angle) / (double)count;
    return result;
}

void series_add(struct series *series, const struct series_weights *weights, double value)
{
    for (size_t i = 0; i < ARRAY_LENGTH(series->sums); i++)
        series->sums[i] += weights->weights[i] * value;
}

/* Each wave's coefficient has the same variance as the mean, but an expected value of 0. */
struct estimate estimate_mean(const struct series *series, size_t count)
{
    size_t waves = waves_of(count);
    double mean = series->sums[0], variance = 0;

    for (size_t wave = 1; wave <= waves; wave++)
        variance += series->sums[wave] * series->sums[wave] / (double)waves;
    double margin = waves ? t_quantiles[waves - 1] * sqrt(variance) : 0;

    return (struct estimate){
        .value = mean,
        .low = mean - margin,
        .high = mean + margin,
        .has_interval = waves > 0,
    };
}

struct estimate estimate_difference(const struct series *before, const struct series *after,
                                    size_t count)
{
    struct series difference;

    for (size_t i = 0; i < ARRAY_LENGTH(difference.sums); i++)
        difference.sums[i] = after->sums[i] - before->sums[i];
    return estimate_mean(&difference, count);
}

/*
 * Works in logarithms. A few long stalls then make the size of a change uncertain, but are less
 * likely to put its sign in doubt.
 */
struct estimate estimate_growth(const struct series *before, const struct series *after,
                                size_t count)
{
    struct series logarithm = {.sums[0] = log(after->sums[0] / before->sums[0])};

    for (size_t i = 1; i < ARRAY_LENGTH(logarithm.sums); i++)
        logarithm.sums[i] = after->sums[i] / after->sums[0] - before->sums[i] / before->sums[0];
    struct estimate growth = estimate_mean(&logarithm, count);

    return (struct estimate){
        .value = expm1(growth.value),
        .low = expm1(growth.low),
        .high = expm1(growth.high),
        .has_interval = growth.has_interval,
    };
}

int estimate_sign(struct estimate estimate)
{
    const double rounding = 1e-9; /* the error in the sums when all steps are equal */

    if (!estimate.has_interval)
        return 0;
    if (estimate.low > rounding)
        return 1;
    if (estimate.high < -rounding)
        return -1;
    return 0;
}
