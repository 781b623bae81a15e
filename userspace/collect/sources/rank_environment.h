// SPDX-License-Identifier: BSD-2-Clause
/* Reads a process's rank from the environment variables that distributed launchers set. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct rank_info {
    uint64_t job; /* identifies the job: a hash of values that are the same on all its hosts */
    /* A hash of the master's address if the launcher gave no run id, and otherwise 0. */
    uint64_t master;
    bool is_master_loopback; /* if so, only the network namespace tells two jobs apart */
    uint32_t rank;
    uint32_t world_size;
    /*
     * Whether `rank` counts only within `node`. Lightning's own launcher gives only a local rank,
     * and the launcher process is itself local rank 0.
     */
    bool is_local;
    uint32_t node;
};

/*
 * `environment` has the form of /proc/PID/environ, followed by an extra terminator. Returns false
 * if it gives no rank.
 */
bool rank_from_environment(const char *environment, size_t size_bytes, struct rank_info *info);
