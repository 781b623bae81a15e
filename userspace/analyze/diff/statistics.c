// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/diff/statistics.h"

#include <math.h>

#include "formats/array_length.h"

#define MIN_WAVES 4
#define WAVES_FACTOR                                                                               \
    0.4 /* times count^(2/3): more waves narrow an interval, but miss more drift                   \
         */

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
    struct series_weights place = {{1 / (double)count}};
    double angle = M_PI * ((double)index + 0.5) / (double)count;

    for (size_t wave = waves_of(count); wave; wave--)
        place.weights[wave] = M_SQRT2 * cos((double)wave * angle) / (double)count;
    return place;
}

void series_add(struct series *series, const struct series_weights *place, double value)
{
    for (size_t i = 0; i < ARRAY_LENGTH(series->sums); i++)
        series->sums[i] += place->weights[i] * value;
}

/* Each wave's sum has the mean's variance, but a mean of 0. */
struct estimate estimate_mean(const struct series *series, size_t count)
{
    size_t waves = waves_of(count);
    double mean = series->sums[0], variance = 0;

    for (size_t wave = 1; wave <= waves; wave++)
        variance += series->sums[wave] * series->sums[wave] / (double)waves;
    double margin = waves ? t_quantiles[waves - 1] * sqrt(variance) : 0;

    return (struct estimate){mean, mean - margin, mean + margin, waves > 0};
}

struct estimate estimate_difference(const struct series *before, const struct series *after,
                                    size_t count)
{
    struct series difference;

    for (size_t i = 0; i < ARRAY_LENGTH(difference.sums); i++)
        difference.sums[i] = after->sums[i] - before->sums[i];
    return estimate_mean(&difference, count);
}

/* By logarithms, so that a few long stalls leave more doubt of how much slower than of whether. */
struct estimate estimate_growth(const struct series *before, const struct series *after,
                                size_t count)
{
    struct series logarithm = {{log(after->sums[0] / before->sums[0])}};

    for (size_t i = 1; i < ARRAY_LENGTH(logarithm.sums); i++)
        logarithm.sums[i] = after->sums[i] / after->sums[0] - before->sums[i] / before->sums[0];
    struct estimate growth = estimate_mean(&logarithm, count);

    return (struct estimate){expm1(growth.value), expm1(growth.low), expm1(growth.high),
                             growth.has_interval};
}

int estimate_sign(struct estimate estimate)
{
    const double rounding = 1e-9; /* of the sums, where every step is the same */

    return estimate.has_interval ? (estimate.low > rounding) - (estimate.high < -rounding) : 0;
}
