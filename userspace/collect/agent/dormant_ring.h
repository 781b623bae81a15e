// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds the dormant agent of a running process, and wakes it; see formats/agent_ring.h. It sleeps
 * again once its ring is stopped and let go of, as it is when we are killed.
 */
#pragma once

#include <sys/types.h>

#include "collect/agent/agent_ring.h"
#include "formats/collector_protocol.h"

bool is_agent_library(const char *path);

/* There are several if it has loaded several copies of the library. */
#define MAX_DORMANT_RINGS 4

struct dormant_rings {
    bool has_library; /* so a ring is coming, if there is none */
    size_t count;
    struct dormant_mapping {
        uint64_t start;
        uint64_t end;
        uint64_t inode;
    } mappings[MAX_DORMANT_RINGS];
};

/* Those that users wake; and those that are kept for collectors in some role. */
void dormant_rings_find(uint32_t pid, struct dormant_rings *rings);
void dormant_rings_find_for(uint32_t pid, enum collector_role role, struct dormant_rings *rings);

struct activation_settings {
    uid_t owner; /* whose agents may be woken; root may wake any */
    bool wants_gpu;
    enum collector_role role;
};

/*
 * Gives an empty ring that is ours alone until agent_ring_deinit. The error's errnum is EAGAIN if
 * there is nothing to tell the user: the process has just forked, or has gone.
 */
MUST_CHECK struct error *dormant_ring_activate(uint32_t pid, const struct dormant_mapping *mapping,
                                               const struct activation_settings *activation,
                                               struct agent_ring *ring);
