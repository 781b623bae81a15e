// SPDX-License-Identifier: BSD-2-Clause
/*
 * Notices another client of CUPTI, such as torch.profiler, before it changes anything. CUPTI serves
 * one at a time: the other would be refused, or be handed our buffers with its first records in
 * them.
 */
#pragma once

#include "agent/cupti/cupti_abi.h"

/* `yield_cupti` runs on that client's thread, ahead of each call by which it sets CUPTI up. */
void cupti_hook_other_clients(const struct cupti *cupti, void (*yield_cupti)(void));
