// SPDX-License-Identifier: BSD-2-Clause
/* Detects steady growth in a loop's memory, which suggests a leak. */
#pragma once

#include "analyze/loops/loop_summary.h"

/* Bytes per step. 0 if growth is not steady, or if too few steps were measured. */
struct memory_growth {
    uint64_t own_bytes; /* the training process's growth */
    uint64_t workers_bytes;
};

struct memory_growth memory_growth_of(const struct loop_summary *loop);
