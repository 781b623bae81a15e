// SPDX-License-Identifier: BSD-2-Clause
/* Works out what a blocked thread waits for, from its syscall's number and arguments. */
#pragma once

#include "collect/sampler/sampled_job.h"
#include "collect/sampler/socket_peers.h"

enum syscall_state {
    SYSCALL_UNREADABLE,
    SYSCALL_RUNNING, /* the thread is on a CPU or waits for one, perhaps inside a syscall */
    SYSCALL_BLOCKED,
    SYSCALL_OUTSIDE, /* blocked outside any syscall */
};

struct blocked_call {
    enum syscall_state state;
    uint64_t number;
    uint64_t arguments[6];
    uint64_t stack_pointer;
    uint64_t program_counter;
};

/* Parses /proc/PID/task/TID/syscall. */
struct blocked_call parse_blocked_call(const char *text);

/* Fills in the thread's `wait`, which must be clear. */
void describe_sampled_wait(struct sampled_thread *thread, const struct blocked_call *call,
                           struct socket_peers *peers);

/* Lists the inodes of the process's pipes and sockets in its `channels`. */
void list_channels(struct sampled_process *process);
/* The newest regular file that the process has open for writing. A new string, or NULL. */
char *file_being_written(const struct sampled_process *process);
