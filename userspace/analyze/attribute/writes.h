// SPDX-License-Identifier: BSD-2-Clause
/*
 * Most of a checkpoint is serialising, which looks like compute. It is told by the function that it
 * shares with the write: one that the loop does not call in its ordinary steps.
 */
#pragma once

#include "analyze/step.h"

struct function_set {
    struct known_function *functions;
};

void function_set_deinit(struct function_set *set);

/*
 * Charges to the checkpoint all that the function behind a write did. If there was no write,
 * and these are the segments of a step, adds their functions to `ordinary` instead.
 */
void widen_checkpoint(struct segment *segments, size_t count, bool is_step,
                      struct function_set *ordinary);
