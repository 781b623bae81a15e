// SPDX-License-Identifier: BSD-2-Clause
/* The resident memory of each process: its first, last and highest figures. */
#pragma once

#include "model/observer.h"

struct memory_process {
    size_t index; /* in order of appearance */
    uint32_t pid;
    /* The main thread. NULL if the probes did not see the process; then use `parent` and `name`. */
    const struct thread *leader;
    const struct memory_process *parent;
    const char *name;
    struct period period; /* from its first reading to its last, or to its end */
    bool has_ended;
    uint64_t start_bytes;
    uint64_t end_bytes;
    uint64_t peak_bytes;        /* within the recording */
    uint64_t kernel_peak_bytes; /* VmHWM, which may predate the recording */
};

struct memory_reading {
    uint64_t time_ns;
    uint64_t resident_bytes; /* 0: the process has ended */
    uint64_t high_bytes;     /* the highest known value since the previous reading */
};

struct host_memory {
    struct memory_entry *by_pid;
    VECTOR(struct memory_process *) processes;
    struct string_pool names;
};

void host_memory_deinit(struct host_memory *memory);

void host_memory_push(struct host_memory *memory, const struct observer *observer,
                      const struct thread_table *threads, enum scope scope,
                      const struct record *record);

/* Returns the latest process with this pid, or NULL. */
const struct memory_process *host_memory_find(const struct host_memory *memory, uint32_t pid);

/* Returns NULL if no record gave the name. */
const char *memory_process_name(const struct memory_process *process);

/* Whether the process was started, directly or not, by the process `pid`. */
bool memory_process_descends_from(const struct memory_process *process, uint32_t pid);
