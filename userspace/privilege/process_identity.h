// SPDX-License-Identifier: BSD-2-Clause
/* Who owns a process, according to the kernel. The broker's access checks rely on this. */
#pragma once

#include "privilege/privilege.h"

struct process_identity {
    struct identity identity;
    bool has_one_user;  /* its real, effective, saved and file-system uids are equal */
    bool has_one_group; /* likewise its gids */
    uint64_t permitted_capabilities;
    uid_t file_owner; /* who owns its files in /proc: root, unless it is dumpable */
    int namespace_fd; /* its user namespace, or -1 if the caller is in the same one */
};

/* `directory_fd` is /proc/PID. Deinit `process` even if this returns false. */
bool process_identity_read(int directory_fd, struct process_identity *process);
/* Likewise, but leaves out the user namespace, which only those who may trace the process can see.
 */
bool process_identity_read_ids(int directory_fd, struct process_identity *process);
void process_identity_deinit(struct process_identity *process);

/* Whether `user` owns the process by ptrace's rule, which bpf/ownership.h also applies. */
bool process_belongs_to(const struct process_identity *process, const struct identity *user);
