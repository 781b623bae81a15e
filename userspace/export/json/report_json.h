// SPDX-License-Identifier: BSD-2-Clause
/*
 * The sections of one capture's JSON report. The report of several captures reuses them. Each
 * describe_ function returns a new reference.
 */
#pragma once

#include <stdio.h>

#include "analyze/summary/summary.h"
#include "export/json/json_values.h"

/* Writes `before`, then `value`. Takes ownership of `value`. `flags` are those of json_dumpf. */
void put_json(FILE *out, const char *before, json_t *value, size_t flags);
void put_loop(FILE *out, const struct summary *summary, const struct loop_summary *loop);

/* Omits the categories whose time is 0. */
json_t *describe_times_by_category(const uint64_t categories_ns[CATEGORY_COUNT]);
json_t *describe_where(const struct where *where);
json_t *describe_remedy(const struct remedy *remedy);
json_t *describe_phases(const struct summary *summary);
json_t *describe_findings(const struct summary *summary);
json_t *describe_thread(const struct summary *summary, const struct thread *thread);
json_t *describe_memory(const struct memory_process *process);
/* Describes the events and records that were dropped. This is not the time that the job lost. */
json_t *describe_lost(const struct recording *recording);
json_t *describe_recording(const struct recording *recording);
json_t *describe_overhead(const struct summary *summary);
