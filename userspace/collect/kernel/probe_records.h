// SPDX-License-Identifier: BSD-2-Clause
/* Turns the probes' events into capture records, with names in place of numbers and addresses. */
#pragma once

#include <stdbool.h>

#include "capture/writer.h"
#include "collect/sources/rank_source.h"
#include "collect/stacks/address_spaces.h"
#include "formats/collector_protocol.h"
#include "symbols/kallsyms.h"

struct probe_records;

/* All the pointers are borrowed. If `kallsyms` is NULL, there are no kernel stacks. */
struct probe_records *probe_records_create(struct capture_writer *writer,
                                           const struct kallsyms *kallsyms,
                                           struct address_spaces *spaces, struct rank_source *ranks,
                                           enum scope scope, enum collector_role role);
void probe_records_destroy(struct probe_records *records);

/* An event_sink, whose context is a struct probe_records. */
void probe_records_add(void *context, const void *event, size_t size_bytes);

/*
 * Forgets the processes that are gone: either their exit event was lost, or an older event arrived
 * after it through another ring and added them again.
 */
void probe_records_forget_gone(struct probe_records *records);

/* Whether the events so far show `pid` as a live process of the recording. */
bool probe_records_has_process(const struct probe_records *records, uint32_t pid);

void probe_records_list_processes(const struct probe_records *records, struct id_list *pids);

bool probe_records_has_seen_threads(const struct probe_records *records);

/*
 * Call every second. Reads the ranks of the live processes that have called exec or were attached.
 */
void probe_records_read_ranks(struct probe_records *records);

/*
 * Visits each live process that has been attached, created or replaced by exec since the last call.
 */
void probe_records_visit_new_processes(struct probe_records *records,
                                       void (*visit)(void *context, uint32_t pid), void *context);
