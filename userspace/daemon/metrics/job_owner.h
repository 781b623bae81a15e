// SPDX-License-Identifier: BSD-2-Clause
/* Whose job a process is. It comes from the kernel and the kubelet, and not from the job's memory.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What is not known is empty. */
struct job_owner {
    char user[64]; /* a name, or else a number */
    char slurm_job[16];
    char k8s_namespace[64];
    char k8s_pod[256];
};

struct job_owner job_owner_of(uint32_t pid);

/* `cgroups` is the text of /proc/PID/cgroup. The kubelet has a directory in `pod_logs` for each
 * pod. */
void job_owner_read_cgroups(const char *cgroups, const char *pod_logs, struct job_owner *owner);

/* The pod may differ, since the ranks of one job may have one each. */
bool job_owners_match(const struct job_owner *a, const struct job_owner *b);

/* Such as "user alice, Slurm job 7". A new string, or NULL if nothing is known. */
char *job_owner_describe(const struct job_owner *owner);
