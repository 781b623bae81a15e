// SPDX-License-Identifier: BSD-2-Clause
/*
 * Detects another CUPTI client, such as torch.profiler, before that client changes anything. CUPTI
 * supports one client at a time. Without this hook, the other client would be refused, or would
 * receive our buffers with its first records in them.
 */
#pragma once

#include "agent/cupti/cupti_abi.h"

/* `yield_cupti` runs on the other client's thread, before each of its CUPTI set-up calls. */
void cupti_hook_other_clients(const struct cupti *cupti, void (*yield_cupti)(void));
