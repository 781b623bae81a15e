// SPDX-License-Identifier: BSD-2-Clause
#include "base/id_set.h"

#include "base/hash.h"

#define MAX_IDS 65536

struct id_entry {
    uint64_t key;
    UT_hash_handle hh;
};

void id_set_add(struct id_set *set, uint64_t id)
{
    if (HASH_COUNT(set->entries) < MAX_IDS)
        hash_ensure(set->entries, id);
}

bool id_set_has(const struct id_set *set, uint64_t id)
{
    return hash_find(set->entries, id) != NULL;
}

void id_set_deinit(struct id_set *set)
{
    hash_destroy(set->entries, free);
}
