// SPDX-License-Identifier: BSD-2-Clause
/*
 * Tells when a process maps a file as code, and when address spaces come and go. The watch is per
 * CPU: one that the job inherited would add work to each of its context switches.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct mapping_events;

MUST_CHECK struct error *mapping_events_create(struct mapping_events **watch);
void mapping_events_destroy(struct mapping_events *watch);

/* Readable once after new changes. */
int mapping_events_wake_fd(const struct mapping_events *watch);

enum space_change_kind {
    SPACE_FORKED,
    SPACE_REPLACED, /* by exec */
    SPACE_MAPPED,
    SPACE_ENDED,
};

struct space_change {
    enum space_change_kind kind;
    uint64_t time_ns;
    uint32_t pid;
    uint32_t parent_pid; /* SPACE_FORKED only */
    /* SPACE_MAPPED only. */
    uint64_t address;
    uint64_t size_bytes;
    uint64_t offset;
    uint64_t device;
    uint64_t inode;
    char *path;
};

typedef void space_change_sink(void *context, const struct space_change *change);

/* Delivers the changes since the last call, in any process, in order. Returns how many were lost.
 */
uint64_t mapping_events_drain(struct mapping_events *watch, space_change_sink *sink, void *context);
