// SPDX-License-Identifier: BSD-2-Clause
/* A typed, growable array. A zeroed vector is empty. Adding an item may move all the items. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "base/memory.h"

/* NOLINTBEGIN(bugprone-macro-parentheses, bugprone-sizeof-expression) */

#define VECTOR(type)                                                                               \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count;                                                                              \
        size_t capacity;                                                                           \
    }

#define vector_reserve(vector, wanted)                                                             \
    ((vector)->items =                                                                             \
         vector_grow((vector)->items, &(vector)->capacity, (wanted), sizeof(*(vector)->items)))

#define vector_push(vector, ...)                                                                   \
    do {                                                                                           \
        vector_reserve(vector, (vector)->count + 1);                                               \
        (vector)->items[(vector)->count] = __VA_ARGS__;                                            \
        (vector)->count++;                                                                         \
    } while (0)

/* Adds an uninitialised item and returns it. Filling it in place avoids a slow struct copy. */
#define vector_append(vector)                                                                      \
    (vector_reserve(vector, (vector)->count + 1), &(vector)->items[(vector)->count++])

#define vector_last(vector) (&(vector)->items[(vector)->count - 1])

#define vector_remove(vector, index, how_many)                                                     \
    vector_erase((vector)->items, &(vector)->count, index, how_many, sizeof(*(vector)->items))

#define vector_sort(vector, compare)                                                               \
    do {                                                                                           \
        if ((vector)->count > 1)                                                                   \
            qsort((vector)->items, (vector)->count, sizeof(*(vector)->items), compare);            \
    } while (0)

#define vector_for_each(item, vector)                                                              \
    for (__auto_type item = (vector)->items; item && item < (vector)->items + (vector)->count;     \
         item++)

/*
 * Binary search. Returns how many leading items meet `condition`, an expression in which `item`
 * points to the item being tested. All the items that meet it must come before all that do not.
 */
#define vector_partition(vector, item, condition)                                                  \
    ({                                                                                             \
        size_t low_ = 0, high_ = (vector)->count;                                                  \
        while (low_ < high_) {                                                                     \
            size_t middle_ = low_ + (high_ - low_) / 2;                                            \
            __auto_type item = &(vector)->items[middle_];                                          \
            if (condition)                                                                         \
                low_ = middle_ + 1;                                                                \
            else                                                                                   \
                high_ = middle_;                                                                   \
        }                                                                                          \
        low_;                                                                                      \
    })

#define vector_deinit(vector)                                                                      \
    do {                                                                                           \
        free((vector)->items);                                                                     \
        memset(vector, 0, sizeof(*(vector)));                                                      \
    } while (0)

/* NOLINTEND(bugprone-macro-parentheses, bugprone-sizeof-expression) */

/* For sorting: -1, 0 or 1. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static inline int compare_u64(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

__attribute__((returns_nonnull)) static inline void *vector_grow(void *items, size_t *capacity,
                                                                 size_t wanted, size_t item_size)
{
    if (items && wanted <= *capacity)
        return items;
    *capacity = wanted > 2 * *capacity ? wanted : 2 * *capacity;
    return reallocate(items, *capacity, item_size);
}

static inline void vector_erase(void *items, size_t *count, size_t index, size_t how_many,
                                size_t item_size)
{
    if (!how_many)
        return;
    char *hole = (char *)items + index * item_size;

    *count -= how_many;
    memmove(hole, hole + how_many * item_size, (*count - index) * item_size);
}
