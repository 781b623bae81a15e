// SPDX-License-Identifier: BSD-2-Clause
/*
 * What /proc says of other processes. Any of them may end, or lie about its names, at any moment:
 * what cannot be read is simply missing. Ids are those of our PID namespace.
 */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/vector.h"
#include "collect/files/process_files.h"
#include "collect/proc/space_change.h"

/* Whether the numbers in /proc are those of this process's PID namespace. */
bool procfs_matches_pid_namespace(void);

/* Where /proc is another PID namespace's, mounts ours over it for this process alone. */
MUST_CHECK struct error *procfs_remount_if_needed(void);

struct id_list {
    VECTOR(uint32_t) ids;
};
void id_list_deinit(struct id_list *list);
#define AUTO_IDS CLEANUP(id_list_deinit)

/* Removes the ids whose threads no longer exist. */
void id_list_forget_gone(struct id_list *list);

/* Adds the 32-bit ids that the broker has put in a file. */
void id_list_read(struct id_list *list, int fd);

void list_processes(struct id_list *pids);
void list_threads(uint32_t pid, struct id_list *tids);

struct process_status {
    uint32_t parent_pid;
    uint32_t flags; /* enum process_flag */
    uid_t owner;    /* root, for one that has gained privileges */
    bool has_ended;
    char name[16];
};

bool process_read_status(uint32_t pid, struct process_status *status);

/* The id by which a thread knows itself, in its own PID namespace; and the other way. 0 if none. */
uint32_t inner_id_of(uint32_t pid, uint32_t tid);
uint32_t thread_with_inner_id(uint32_t pid, uint32_t inner_tid);

/* 0 if it has gone. */
uint32_t process_of_thread(uint32_t tid);

/* Whoever traces it with ptrace, or 0. */
uint32_t process_tracer(uint32_t pid);
uint32_t process_seccomp_filters(uint32_t pid);

/* Whether it is in our PID namespace itself, and not in one below. */
bool process_shares_pid_namespace(uint32_t pid);

/* How far its CLOCK_MONOTONIC is ahead of the host's. */
int64_t process_clock_offset_ns(uint32_t pid);

/* A new string, or NULL. Under cgroup v1, the group is that of the CPU controller. */
char *process_cgroup(uint32_t pid);

/* The script on its command line, if it is a Python or may be a wrapper of one. Likewise new. */
char *process_script(uint32_t pid, bool may_be_wrapper);

/* Delivers each mapping of code as if it had just been made. Returns 0 or an errno. */
int process_list_code_mappings(uint32_t pid, space_change_sink *sink, void *context);

/* As process_open in broker_client.h. NULL on failure. */
FILE *process_open_stream(struct process_file file);

/* A descriptor, or -1. */
int process_open_memory(uint32_t pid);

/* The number and first three arguments of the syscall that a thread sleeps in. */
bool thread_read_syscall(uint32_t pid, uint32_t tid, uint64_t *number, uint64_t arguments[3]);
