// SPDX-License-Identifier: BSD-2-Clause
/*
 * The trend of a value over a loop's steps. The values are noisy: allocators cause a sawtooth,
 * caches cause jumps, and some steps are outliers. So the loop is split into sections, and only the
 * sections' medians are used.
 */
#pragma once

#include <stdbool.h>

#include "base/vector.h"

#define TREND_SECTIONS 5

struct trend_series {
    VECTOR(uint64_t) positions; /* each value's step index, in increasing order */
    VECTOR(uint64_t) values;
};

void trend_series_add(struct trend_series *series, uint64_t position, uint64_t value);
void trend_series_deinit(struct trend_series *series);

struct trend {
    double positions[TREND_SECTIONS]; /* the middle of each section */
    double medians[TREND_SECTIONS];
    double min_slope, median_slope; /* change per step, between neighbouring sections */
};

/* Reorders the series' values. Returns false if there are too few values. */
bool trend_find(struct trend_series *series, struct trend *trend);

/* Interpolates linearly between the medians, and extrapolates at both ends. */
double trend_at(const struct trend *trend, double position);
