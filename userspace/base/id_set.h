// SPDX-License-Identifier: BSD-2-Clause
/* A set of 64-bit ids. A zeroed set is empty. Once it holds ID_SET_MAX_IDS, it ignores new ids. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/hash.h"

#define ID_SET_MAX_IDS 65536

struct id_entry {
    uint64_t key;
    UT_hash_handle hh;
};

struct id_set {
    struct id_entry *entries;
};

static inline void id_set_add(struct id_set *set, uint64_t id)
{
    if (HASH_COUNT(set->entries) < ID_SET_MAX_IDS)
        hash_ensure(set->entries, id);
}

static inline bool id_set_has(const struct id_set *set, uint64_t id)
{
    return hash_find(set->entries, id) != NULL;
}

static inline void id_set_deinit(struct id_set *set)
{
    hash_destroy(set->entries, free);
}
