// SPDX-License-Identifier: BSD-2-Clause
/* What a change is predicted to gain. */
#pragma once

/* How many times as fast a loop becomes, and the interval around that. All zero if unknown. */
struct gain {
    double speedup, low, high;
};
