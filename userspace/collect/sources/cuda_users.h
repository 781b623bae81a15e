// SPDX-License-Identifier: BSD-2-Clause
/* Gives a gpu_status to each process that has loaded the CUDA driver and reports none itself. */
#pragma once

#include "capture/writer.h"
#include "collect/proc/procfs.h"

/* Set the first two, and zero the rest. */
struct cuda_users {
    struct capture_writer *writer;
    const char *reason; /* why the whole job may have no GPU data; empty if it should have */

    struct cuda_user *processes;
    uint64_t scan_due_ns;
};

void cuda_users_deinit(struct cuda_users *users);

bool is_cuda_driver(const char *path);

void cuda_users_add(struct cuda_users *users, uint32_t pid);

/* Adds the process if it has the driver mapped, unless it only inherited that from one we know. */
void cuda_users_scan(struct cuda_users *users, uint32_t pid);

/* Where the kernel sends no notice of mappings: scans all of `pids`, and sets scan_due_ns. */
void cuda_users_scan_all(struct cuda_users *users, const struct id_list *pids);

/* The process's agent has given its own status. */
void cuda_users_on_agent_status(struct cuda_users *users, uint32_t pid);

/* Call every second, and at the end, after draining the agents. */
void cuda_users_checkpoint(struct cuda_users *users, bool is_last);
