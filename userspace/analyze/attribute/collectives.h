// SPDX-License-Identifier: BSD-2-Clause
/* Recognises a host thread's time in exchanges between ranks. NCCL's is on the GPU, not here. */
#pragma once

#include "analyze/attribute/path.h"

/* For a blocked interval. `sample` may be NULL, and is a like wait's unless `is_own`. */
bool is_collective_wait(const struct path_place *place, const struct stack_sample *sample,
                        bool is_own);
