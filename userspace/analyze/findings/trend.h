// SPDX-License-Identifier: BSD-2-Clause
/*
 * The trend of a figure over a loop's steps. Allocators make a sawtooth, a cache makes a stair, and
 * steps have outliers. So the loop is cut into sections, and only their medians are used.
 */
#pragma once

#include <stdbool.h>

#include "base/vector.h"

#define TREND_SECTIONS 5

struct trend_series {
    VECTOR(uint64_t) positions; /* of the steps that have a figure, rising */
    VECTOR(uint64_t) values;
};

void trend_series_add(struct trend_series *series, uint64_t position, uint64_t value);
void trend_series_deinit(struct trend_series *series);

struct trend {
    double positions[TREND_SECTIONS]; /* the middle of each section */
    double medians[TREND_SECTIONS];
    double min_slope, median_slope; /* from one section to the next, for each step */
};

/* Leaves the values out of order. Returns false if there are too few. */
bool trend_find(struct trend_series *series, struct trend *trend);

/* Along straight lines through the medians, continued at both ends. */
double trend_at(const struct trend *trend, double position);
