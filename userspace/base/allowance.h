// SPDX-License-Identifier: BSD-2-Clause
/* A limit on how far the heap may grow while outside bytes are read, whichever table takes it. */
#pragma once

#include "base/memory.h"

/* By this thread, through memory.h, whether or not they have been freed. */
extern _Thread_local uint64_t bytes_requested;

struct memory_allowance {
    uint64_t size_bytes;
    uint64_t heap_bytes;    /* at the start */
    uint64_t look_at_bytes; /* of bytes_requested: it cannot be spent before then */
};

struct memory_allowance memory_allowance_of(uint64_t size_bytes);
bool memory_allowance_look(struct memory_allowance *allowance);

/* Cheap enough to ask for each record, on the thread that allocates. */
static inline bool memory_allowance_is_spent(struct memory_allowance *allowance)
{
    return bytes_requested >= allowance->look_at_bytes && memory_allowance_look(allowance);
}
