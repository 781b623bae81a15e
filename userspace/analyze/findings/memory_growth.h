// SPDX-License-Identifier: BSD-2-Clause
/* Whether a loop's memory grows steadily, as it does when something leaks. */
#pragma once

#include "analyze/loops/loop_summary.h"

/* Bytes a step; 0 where growth is not steady, or too few steps were measured to say. */
struct memory_growth {
    uint64_t own_bytes;
    uint64_t workers_bytes;
};

struct memory_growth memory_growth_of(const struct loop_summary *loop);
