// SPDX-License-Identifier: BSD-2-Clause
/* The ring buffers through which the probes deliver events. CPUs share them by their low bits. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "formats/collector_protocol.h"

struct rings;

typedef void event_sink(void *context, const void *event, size_t size_bytes);

/* How many this machine gets: a power of two. */
uint32_t rings_count(enum collector_role role);

/* Makes the rings and enters them in `table_fd`, the probes' map of them. A size of 0 goes by CPUs.
 */
MUST_CHECK struct error *rings_create(enum collector_role role, uint64_t buffer_bytes, int table_fd,
                                      struct rings **rings);
void rings_destroy(struct rings *rings);

/*
 * Delivers the events made before this call, and returns their number. Stopping there keeps a busy
 * ring from starving the others, and keeps us off the cache lines that the job is writing.
 */
size_t rings_drain(struct rings *rings, event_sink *sink, void *context);

/* Readable once the probes have asked for a drain. */
int rings_wake_fd(const struct rings *rings);

/*
 * Reads the task iterator `fd` to its end, which takes no privilege. Unless `sink` is NULL, it
 * drains the rings along the way, so that the iterator's events cannot fill them.
 */
MUST_CHECK struct error *rings_run_iterator(int fd, struct rings *rings, event_sink *sink,
                                            void *context);
