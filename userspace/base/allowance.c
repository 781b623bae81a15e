// SPDX-License-Identifier: BSD-2-Clause
#include "base/allowance.h"

#include <malloc.h>

#include "base/clock.h"

/* Asking malloc walks its free lists, so it is done only after this much was allocated. */
#define LOOK_SPACING_BYTES (16 << 20)

static uint64_t heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();

    return heap.uordblks + heap.hblkhd;
}

struct memory_allowance memory_allowance_of(uint64_t size_bytes)
{
    return (struct memory_allowance){size_bytes, heap_bytes(), bytes_requested + size_bytes / 2};
}

bool memory_allowance_look(struct memory_allowance *allowance)
{
    uint64_t left_bytes = sub_sat(allowance->heap_bytes + allowance->size_bytes, heap_bytes());

    /* Half, since each allocation has an overhead that is not counted. */
    allowance->look_at_bytes = bytes_requested + max_u64(left_bytes / 2, LOOK_SPACING_BYTES);
    return !left_bytes;
}
