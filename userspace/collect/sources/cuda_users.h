// SPDX-License-Identifier: BSD-2-Clause
/*
 * Writes a gpu_status record for each process that has loaded the CUDA driver but whose agent
 * reports no status.
 */
#pragma once

#include "capture/writer.h"
#include "collect/proc/procfs.h"

/* Set the first two members, and zero the rest. */
struct cuda_users {
    struct capture_writer *writer;
    const char *reason; /* why the whole job may have no GPU data; empty if data is expected */

    struct cuda_user *processes; /* the "CUDA users": processes that have loaded the driver */
    uint64_t scan_due_ns;        /* when to call cuda_users_scan_all next */
};

void cuda_users_deinit(struct cuda_users *users);

bool is_cuda_driver(const char *path);

void cuda_users_add(struct cuda_users *users, uint32_t pid);

/* Adds the process if it has the driver mapped, unless it was forked from a known CUDA user. */
void cuda_users_scan(struct cuda_users *users, uint32_t pid);

/* The fallback when there are no mapping events. Scans all of `pids`, and sets scan_due_ns. */
void cuda_users_scan_all(struct cuda_users *users, const struct id_list *pids);

/* Call when the process's agent has reported its own status. */
void cuda_users_on_agent_status(struct cuda_users *users, uint32_t pid);

/* Call every second, and at the end, after draining the agents. */
void cuda_users_tick(struct cuda_users *users, bool is_last);
