// SPDX-License-Identifier: BSD-2-Clause
/*
 * Resident memory from /proc, for where the probes' events do not carry it often enough: that of
 * every process when there are no probes, and at `light` that of those which make marks.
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
    uid_t owner; /* whose processes may be read; root may read any */
};

struct memory_source *memory_source_create(const struct memory_settings *settings,
                                           struct capture_writer *writer);
void memory_source_destroy(struct memory_source *source);

/* Says that a thread may make steps, so that its process is read at every poll. */
void memory_source_follow(struct memory_source *source, uint32_t tid);

/* Without probes, these are all of the job's processes. */
void memory_source_list_processes(const struct memory_source *source, struct id_list *pids);

/* Shortens the time until the next poll, where polls are all that steps have to go by. */
int memory_source_limit_pause(const struct memory_source *source, int pause_ms);

/* Call often. Reads what is due, or at the end everything. */
void memory_source_poll(struct memory_source *source, bool is_last);
