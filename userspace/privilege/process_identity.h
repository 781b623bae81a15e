// SPDX-License-Identifier: BSD-2-Clause
/* Whose a process is, by what the kernel says of it. For the broker, which has to be sure. */
#pragma once

#include "privilege/privilege.h"

struct process_identity {
    struct identity identity;
    bool has_one_user; /* its real, effective, saved and file ids agree */
    bool has_one_group;
    uint64_t permitted_capabilities;
    uid_t file_owner; /* of its files in /proc: root, unless it is dumpable */
    int namespace_fd; /* its user namespace, or -1 if that is ours */
};

/* `directory_fd` is the process's in /proc. Deinitialise it whatever this returns. */
bool process_identity_read(int directory_fd, struct process_identity *process);
void process_identity_deinit(struct process_identity *process);

/* By the rule of ptrace, which bpf/ownership.h applies too. */
bool process_belongs_to(const struct process_identity *process, const struct identity *user);
