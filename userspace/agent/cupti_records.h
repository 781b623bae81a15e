// SPDX-License-Identifier: BSD-2-Clause
/* Which CUDA calls matter, and how CUPTI's records become messages to the collector. */
#pragma once

#include <stdbool.h>

#include "agent/cupti_abi.h"

/* Learns the calls of one kind from their names. Do it before enabling the kind. */
void cupti_learn_calls(const struct cupti *cupti, enum activity_kind kind);

/* Switches off those that queue no work and wait for none. Enabling the kind undoes this. */
void cupti_silence_other_calls(const struct cupti *cupti, enum activity_kind kind);

/* `clock_ahead_ns` is how far CUPTI's clock is ahead of CLOCK_MONOTONIC. */
void cupti_forward_record(const void *record, int64_t clock_ahead_ns);
