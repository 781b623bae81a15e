// SPDX-License-Identifier: BSD-2-Clause
/* Everything that the collector gets from the kernel, written into a capture. */
#pragma once

#include <sys/types.h>

#include "capture/writer.h"

struct kernel_source;

/* Traces `pid` and its descendants from `start_ns`, which is set even on failure. */
MUST_CHECK struct error *kernel_source_create(pid_t pid, enum level level,
                                              struct capture_writer *writer, uint64_t *start_ns,
                                              struct kernel_source **source);
void kernel_source_destroy(struct kernel_source *source);

/* Call often. Returns the number of events. */
size_t kernel_source_drain(struct kernel_source *source);

/* Call every second and at the end: reports every thread and loss, and adds to the tick. */
void kernel_source_checkpoint(struct kernel_source *source, struct tick_record *tick);

/* Says that a thread makes steps, so that even `light` accounts for all of its time. */
void kernel_source_follow(struct kernel_source *source, uint32_t tid);
