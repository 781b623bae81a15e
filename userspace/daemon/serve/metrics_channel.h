// SPDX-License-Identifier: BSD-2-Clause
/* Between the daemon and its metrics server. The server asks by sending any byte. */
#pragma once

#include "daemon/core/children.h"

#define METRICS_LISTENER_FD CHILD_FIRST_FD
#define METRICS_CHANNEL_FD (CHILD_FIRST_FD + 1)

/* The text follows. */
struct metrics_answer {
    uint32_t size_bytes;
    uint32_t is_watching;
    uint32_t is_paused;
};
