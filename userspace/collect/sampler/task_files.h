// SPDX-License-Identifier: BSD-2-Clause
/* Reads one thread's files in /proc/PID/task/TID, through descriptors that stay open. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum task_file {
    TASK_SCHEDSTAT,
    TASK_SYSCALL,
    TASK_STAT,
    TASK_STATUS,
    TASK_IO,
    TASK_CHILDREN,
    TASK_FILES,
};

struct task_files {
    uint32_t pid;
    uint32_t tid;
    int fds[TASK_FILES]; /* -1 until the file is first read */
    int fd_limit;        /* a descriptor this high is closed after each read */
};

void task_files_init(struct task_files *files, uint32_t pid, uint32_t tid, int fd_limit);
void task_files_deinit(struct task_files *files);

/* Reads as much as fits, and terminates the text. Returns false with errno set. */
bool task_read(struct task_files *files, enum task_file file, size_t size, char *text);

/* The scheduler's totals. A running thread's run_ns can be one timer tick behind. */
struct task_counters {
    uint64_t run_ns;
    uint64_t queued_ns; /* waits for a CPU; each is added only when it ends */
    uint64_t runs;      /* how many times it was switched in */
};

bool task_read_counters(struct task_files *files, struct task_counters *counters);

struct task_stat {
    char name[16];
    char state; /* R, S, D, T, Z and so on */
    uint32_t parent_pid;
    uint32_t cpu;
    bool has_execed;
    uint64_t minor_faults;
    uint64_t major_faults;
    uint64_t system_ns;
    uint64_t image_id;    /* from the addresses of its code and stack, so each exec changes it */
    uint32_t exit_signal; /* the signal that has ended it, or is ending it */
};

bool task_read_stat(struct task_files *files, struct task_stat *stat);

/* The number after `label` in a file of labelled lines, such as `status` or `io`; 0 if absent. */
uint64_t labelled_number(const char *text, const char *label);
