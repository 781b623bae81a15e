// SPDX-License-Identifier: BSD-2-Clause
/* Who owns a job. The facts come from the kernel and the kubelet, not from the job's memory. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A field is empty if its value is unknown. */
struct job_owner {
    char user[64]; /* the user's name, or the uid if it has no name */
    char slurm_job[16];
    char k8s_namespace[64];
    char k8s_pod[256];
};

struct job_owner job_owner_of(uint32_t pid);

/*
 * Fills in the Slurm job and the pod. `cgroups` is the text of /proc/PID/cgroup. `pod_logs` is
 * where the kubelet keeps a directory for each pod.
 */
void job_owner_read_cgroups(const char *cgroups, const char *pod_logs, struct job_owner *owner);

/* Compares all fields but the pod, since each rank of a job may have its own pod. */
bool job_owners_match(const struct job_owner *a, const struct job_owner *b);

/* Returns a new string such as "user alice, Slurm job 7", or NULL if nothing is known. */
char *job_owner_describe(const struct job_owner *owner);
