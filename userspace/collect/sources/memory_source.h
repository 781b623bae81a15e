// SPDX-License-Identifier: BSD-2-Clause
/*
 * Polls /proc for resident memory when the probes' events do not report it often enough. Without
 * probes, every process of the job is polled. At `light`, the processes that make marks are polled.
 */
#pragma once

#include <sys/types.h>

#include "capture/writer.h"
#include "collect/proc/scope.h"

struct memory_source;

struct memory_settings {
    const struct scope_request *scope;
    enum level level;
    bool has_probes;
    uid_t owner; /* only this user's processes may be read; 0 allows any */
};

struct memory_source *memory_source_create(const struct memory_settings *settings,
                                           struct capture_writer *writer);
void memory_source_destroy(struct memory_source *source);

/* Call for a thread that may mark steps. Its process is then read at every poll. */
void memory_source_follow(struct memory_source *source, uint32_t tid);

/* Lists the polled processes. Without probes, these are all of the job's processes. */
void memory_source_list_processes(const struct memory_source *source, struct id_list *pids);

/*
 * `pause_ms` is how long the collector plans to sleep before its next poll. Returns that time,
 * shortened if polling is the only way to measure each step's memory.
 */
int memory_source_limit_pause(const struct memory_source *source, int pause_ms);

/* Call often. Reads the processes that are due, or all of them if `is_last`. */
void memory_source_poll(struct memory_source *source, bool is_last);
