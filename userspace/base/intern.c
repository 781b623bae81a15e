// SPDX-License-Identifier: BSD-2-Clause
/* The string pool: a hash table from text to id, and an array from id to text. */
#include "base/intern.h"

#include "base/hash.h"

struct pooled_string {
    UT_hash_handle hh;
    uint32_t id;
    char text[];
};

uint32_t intern_id(struct string_pool *pool, const char *text)
{
    struct pooled_string *entry;

    if (!text)
        return 0;
    size_t length = strlen(text);
    HASH_FIND(hh, pool->table, text, length, entry);
    if (entry)
        return entry->id;

    entry = allocate(1, sizeof(*entry) + length + 1);
    memcpy(entry->text, text, length + 1);
    vector_push(&pool->strings, entry->text);
    entry->id = (uint32_t)pool->strings.count;
    pool->size_bytes += length + 1;
    HASH_ADD_KEYPTR(hh, pool->table, entry->text, length, entry);
    return entry->id;
}

const char *interned_text(const struct string_pool *pool, uint32_t id)
{
    return id ? pool->strings.items[id - 1] : NULL;
}

const char *intern(struct string_pool *pool, const char *text)
{
    return interned_text(pool, intern_id(pool, text));
}

const char *intern_lookup(const struct string_pool *pool, const char *text)
{
    struct pooled_string *entry = NULL;

    if (text)
        HASH_FIND(hh, pool->table, text, strlen(text), entry);
    return entry ? entry->text : NULL;
}

void string_pool_deinit(struct string_pool *pool)
{
    hash_destroy(pool->table, free);
    vector_deinit(&pool->strings);
    pool->size_bytes = 0;
}
