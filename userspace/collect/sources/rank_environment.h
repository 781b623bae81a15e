// SPDX-License-Identifier: BSD-2-Clause
/* What a launcher of distributed jobs has told a process, in its environment. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct rank_info {
    uint64_t job; /* a hash, of values that all hosts share */
    /* Where the launcher named no run: a hash of its master's address, and otherwise 0. */
    uint64_t master;
    bool is_master_loopback; /* then only the network namespace tells two jobs apart */
    uint32_t rank;
    uint32_t world_size;
    /* Lightning's own launcher gives only a rank on a node, and is itself the node's first. */
    bool is_local;
    uint32_t node;
};

/* `environment` is as in /proc, with one more terminator after it. False if it names no rank. */
bool rank_from_environment(const char *environment, size_t size_bytes, struct rank_info *info);
