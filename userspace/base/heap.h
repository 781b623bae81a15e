// SPDX-License-Identifier: BSD-2-Clause
/* A binary min-heap of pointers: the smallest is items[0]. A zeroed heap is empty. */
#pragma once

#include <stdbool.h>

#include "base/vector.h"

typedef VECTOR(void *) heap;
typedef bool heap_order(const void *a, const void *b); /* whether a comes before b */

static inline void heap_push(heap *items, void *item, heap_order *is_before)
{
    size_t at = items->count;

    vector_push(items, item);
    for (; at && is_before(item, items->items[(at - 1) / 2]); at = (at - 1) / 2)
        items->items[at] = items->items[(at - 1) / 2];
    items->items[at] = item;
}

/* Restores the order after items[0] has changed. */
static inline void heap_sift_down(heap *items, heap_order *is_before)
{
    void *item = items->items[0];
    size_t at = 0;

    for (size_t child; (child = 2 * at + 1) < items->count; at = child) {
        if (child + 1 < items->count && is_before(items->items[child + 1], items->items[child]))
            child++;
        if (!is_before(items->items[child], item))
            break;
        items->items[at] = items->items[child];
    }
    items->items[at] = item;
}

static inline void *heap_pop(heap *items, heap_order *is_before)
{
    void *smallest = items->items[0];

    items->items[0] = items->items[--items->count];
    if (items->count)
        heap_sift_down(items, is_before);
    return smallest;
}
