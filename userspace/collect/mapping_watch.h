// SPDX-License-Identifier: BSD-2-Clause
/*
 * Tells when a process maps a file as code. The watch is per CPU: one that the job inherited would
 * add work to each of its context switches.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct mapping_watch;

MUST_CHECK struct error *mapping_watch_create(struct mapping_watch **watch);
void mapping_watch_destroy(struct mapping_watch *watch);

typedef void mapping_sink(void *context, uint32_t pid, const char *path);

/* Delivers the mappings since the last call, by any process. Returns how many were lost. */
uint64_t mapping_watch_drain(struct mapping_watch *watch, mapping_sink *sink, void *context);
