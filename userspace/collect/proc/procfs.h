// SPDX-License-Identifier: BSD-2-Clause
/*
 * Reads information about other processes from /proc. A process may exit or falsify its names at
 * any moment, so data that cannot be read is treated as missing, not as an error. Ids are those of
 * the caller's PID namespace.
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

/*
 * If /proc belongs to another PID namespace, mounts a matching one over it for this process only.
 */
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
    uid_t owner;    /* the process's user, or root if the process has gained privileges */
    bool has_ended; /* a zombie with no threads left */
    char name[16];
};

bool process_read_status(uint32_t pid, struct process_status *status);

/*
 * These two convert a thread id to and from its inner id, the one in the thread's own PID
 * namespace. They return 0 if there is no such thread.
 */
uint32_t inner_id_of(uint32_t pid, uint32_t tid);
uint32_t thread_with_inner_id(uint32_t pid, uint32_t inner_tid);

/* Returns 0 if the thread has exited. */
uint32_t process_of_thread(uint32_t tid);

/* Returns the id of the process's ptrace tracer, or 0. */
uint32_t process_tracer(uint32_t pid);
/* Returns the number of seccomp filters that the process has. */
uint32_t process_seccomp_filters(uint32_t pid);

/* Whether the process is directly in the caller's PID namespace, and not in a nested one. */
bool process_shares_pid_namespace(uint32_t pid);

/* Returns how far the process's CLOCK_MONOTONIC is ahead of the host's. */
int64_t process_clock_offset_ns(uint32_t pid);

/* Returns an allocated path, or NULL. Under cgroup v1, the cgroup is that of the CPU controller. */
char *process_cgroup(uint32_t pid);

/*
 * Returns the Python script on the process's command line as an allocated string, or NULL. The
 * program must be Python, unless `may_be_wrapper`.
 */
char *process_script(uint32_t pid, bool may_be_wrapper);

/* Passes each executable mapping to `sink` as a SPACE_MAPPED change. Returns 0 or an errno. */
int process_list_code_mappings(uint32_t pid, space_change_sink *sink, void *context);

/* Like process_open in broker_client.h, but returns a stream, or NULL on failure. */
FILE *process_open_stream(struct process_file file);

/* Opens /proc/PID/mem. Returns a descriptor, or -1. */
int process_open_memory(uint32_t pid);

/* Reads the number and the first three arguments of the syscall in which a thread is blocked. */
bool thread_read_syscall(uint32_t pid, uint32_t tid, uint64_t *number, uint64_t arguments[3]);
