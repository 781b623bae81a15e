// SPDX-License-Identifier: BSD-2-Clause
/*
 * Brings processes that are already running into a recording, without stopping them. What the
 * probes would have learnt from their births is read from /proc instead.
 */
#pragma once

#include "collect/kernel/framework_marks.h"
#include "collect/kernel/probe_records.h"
#include "collect/proc/scope.h"

/* The pointers are borrowed. */
struct attacher {
    const struct scope_request *scope;
    uid_t owner; /* whose processes may be taken; root may take any */
    uint32_t client_pid;
    struct probe_records *records;
    struct address_spaces *spaces;
    struct framework_marks *marks;
    struct capture_writer *writer;
    void (*on_attach)(void *context, uint32_t pid); /* may be NULL */
    void *context;

    struct listed_process *listed; /* at the last sweep */
    unsigned sweeps;
    size_t hidden;
    size_t refused;
    bool has_warned_of_exec;
    bool has_warned_of_memory;
};

void attacher_deinit(struct attacher *attacher);

/* Adopts all that is in the scope. What those processes start from now on is traced from birth. */
MUST_CHECK struct error *attacher_begin(struct attacher *attacher);

/* Call every second: adopts those that have joined a cgroup or a namespace, and describes the new.
 */
MUST_CHECK struct error *attacher_update(struct attacher *attacher);

/* NULL if any thread has been seen; else says why none was. */
MUST_CHECK struct error *attacher_check(const struct attacher *attacher);
