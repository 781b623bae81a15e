// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds the dormant agents of a running process, and activates them; see formats/agent_ring.h. An
 * agent becomes dormant again once the collector has stopped and unlocked its ring, or if the
 * collector is killed.
 */
#pragma once

#include <sys/types.h>

#include "collect/agent/agent_ring.h"
#include "formats/collector_protocol.h"

bool is_agent_library(const char *path);

/* For each collector role, a process has one ring per copy of the library that it has loaded. */
#define MAX_DORMANT_RINGS 4

struct dormant_rings {
    bool has_library; /* the agent is loaded; if `count` is 0, it is about to create its ring */
    size_t count;
    struct dormant_mapping {
        uint64_t start;
        uint64_t end;
        uint64_t inode;
    } mappings[MAX_DORMANT_RINGS];
};

/* Like dormant_rings_find_for, with ROLE_RECORDING: the role of a recording that a user starts. */
void dormant_rings_find(uint32_t pid, struct dormant_rings *rings);
/* Finds the rings that are reserved for collectors with the given role. */
void dormant_rings_find_for(uint32_t pid, enum collector_role role, struct dormant_rings *rings);

struct activation_settings {
    uid_t owner; /* only this user's agents may be activated; 0 allows any */
    bool wants_gpu;
    enum collector_role role;
};

/*
 * Maps and empties the agent's ring, and activates the agent. The ring stays locked for this
 * collector until agent_ring_deinit. The error's errnum is EAGAIN if there is nothing to tell the
 * user: the process has just forked, or has exited.
 */
MUST_CHECK struct error *dormant_ring_activate(uint32_t pid, const struct dormant_mapping *mapping,
                                               const struct activation_settings *activation,
                                               struct agent_ring *ring);
