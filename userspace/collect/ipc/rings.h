// SPDX-License-Identifier: BSD-2-Clause
/*
 * The ring buffers that carry the probes' events. The low bits of a CPU's number select its ring.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "formats/collector_protocol.h"

struct rings;

typedef void event_sink(void *context, const void *event, size_t size_bytes);

/* Returns the number of rings for this machine, which is a power of two. */
uint32_t rings_count(enum collector_role role);

/*
 * Creates the rings and stores them in `table_fd`, the probes' map of rings. `buffer_bytes` is
 * their total size; if it is 0, the size depends on the number of CPUs. The daemon's own recordings
 * ignore `buffer_bytes`.
 */
MUST_CHECK struct error *rings_create(enum collector_role role, uint64_t buffer_bytes, int table_fd,
                                      struct rings **rings);
void rings_destroy(struct rings *rings);

/*
 * Delivers the events that were made before this call, plus at most one later event from each ring,
 * and returns their number. Leaving the later events keeps a busy ring from starving the others,
 * and keeps the collector off the cache lines that the job is writing.
 */
size_t rings_drain(struct rings *rings, event_sink *sink, void *context);

/* Returns a descriptor that becomes readable when the probes ask for a drain. */
int rings_wake_fd(const struct rings *rings);

/*
 * Reads the task iterator `fd` to its end, which needs no privilege. Unless `sink` is NULL, this
 * also drains the rings after each read, so that the iterator's events cannot overflow the rings.
 */
MUST_CHECK struct error *rings_run_iterator(int fd, struct rings *rings, event_sink *sink,
                                            void *context);
