// SPDX-License-Identifier: BSD-2-Clause
/*
 * Adds processes that are already running to a recording, without stopping them. The probes did not
 * see these processes start, so their mappings and blocked syscalls are read from /proc.
 */
#pragma once

#include "collect/kernel/framework_marks.h"
#include "collect/kernel/probe_records.h"
#include "collect/proc/scope.h"

/* The pointers are borrowed. */
struct attacher {
    const struct scope_request *scope;
    uid_t owner; /* only this user's processes may be traced; 0 allows any */
    uint32_t client_pid;
    struct probe_records *records;
    struct address_spaces *spaces;
    struct framework_marks *marks;
    struct capture_writer *writer;
    void (*on_attach)(void *context, uint32_t pid); /* may be NULL */
    void *context;

    /* A sweep is one listing of the scope's processes. */
    struct listed_process *listed; /* the processes that the last sweep listed */
    unsigned sweep_count;
    size_t hidden_count;  /* processes that are outside this PID namespace */
    size_t refused_count; /* processes that `owner` may not trace */
    bool has_warned_of_privileged_exec;
    bool has_warned_of_unreadable_memory;
};

void attacher_deinit(struct attacher *attacher);

/* Attaches to every process in the scope. Their future children are traced from the start. */
MUST_CHECK struct error *attacher_begin(struct attacher *attacher);

/*
 * Call every second. Attaches to the processes that have joined the cgroup or the namespace, and
 * writes a process record for each new process.
 */
MUST_CHECK struct error *attacher_update(struct attacher *attacher);

/* Returns NULL if the probes have reported any thread, or else an error that says why not. */
MUST_CHECK struct error *attacher_check(const struct attacher *attacher);
