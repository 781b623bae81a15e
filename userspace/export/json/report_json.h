// SPDX-License-Identifier: BSD-2-Clause
/* The pieces of one capture's JSON report, of which that of many captures is made too. */
#pragma once

#include <stdio.h>

#include "analyze/summary/summary.h"
#include "export/json/json_values.h"

/* Takes the value. */
void put_json(FILE *out, const char *before, json_t *value, size_t flags);
void put_loop(FILE *out, const struct summary *summary, const struct loop_summary *loop);

json_t *
describe_times_by_category(const uint64_t categories_ns[CATEGORY_COUNT]); /* those that are not 0 */
json_t *describe_where(const struct where *where);
json_t *describe_phases(const struct summary *summary);
json_t *describe_findings(const struct summary *summary);
json_t *describe_thread(const struct summary *summary, const struct thread *thread);
json_t *describe_memory(const struct memory_process *process);
json_t *describe_lost(const struct recording *recording);
json_t *describe_recording(const struct recording *recording);
json_t *describe_overhead(const struct summary *summary);
