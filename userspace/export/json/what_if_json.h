// SPDX-License-Identifier: BSD-2-Clause
/* The parts of a prediction that other JSON documents share. */
#pragma once

#include "analyze/replay/replay.h"
#include "export/json/json_values.h"

/* Adds `speedup`, `low` and `high` to `object`, and returns `object`. They are null if unknown. */
json_t *with_gain(json_t *object, struct gain gain);

/* Returns a new object with the gain, `predicted_ns`, `limit`, `reason` and `assumptions`. */
json_t *describe_prediction(const struct prediction *prediction);
