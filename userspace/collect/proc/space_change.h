// SPDX-License-Identifier: BSD-2-Clause
/* A change to a process's address space, from a perf event or from /proc/PID/maps. */
#pragma once

#include <stdint.h>

enum space_change_kind {
    SPACE_FORKED,
    SPACE_REPLACED, /* the process called exec */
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
