// SPDX-License-Identifier: BSD-2-Clause
/* Hash tables: uthash, set up to exit when memory runs out, and to hash eight bytes at a time. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "base/memory.h"

#define HASH_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

static inline uint64_t hash_mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * HASH_MULTIPLIER;
    return hash ^ hash >> 32;
}

static inline unsigned hash_bytes(const void *key, size_t size)
{
    const unsigned char *bytes = key;
    uint64_t hash = size, word, lanes[4] = {1, 2, 3, 4};

    /* Long keys, such as stacks, use four independent lanes, so the multiplications overlap. */
    if (size >= 2 * sizeof(lanes)) {
        for (; size >= sizeof(lanes); size -= sizeof(lanes), bytes += sizeof(lanes)) {
#pragma GCC unroll 4
            for (size_t i = 0; i < ARRAY_LENGTH(lanes); i++) {
                memcpy(&word, bytes + i * sizeof(word), sizeof(word));
                lanes[i] = hash_mix(lanes[i], word);
            }
        }
        for (size_t i = 0; i < ARRAY_LENGTH(lanes); i++)
            hash = hash_mix(hash, lanes[i]);
    }
    for (; size >= sizeof(word); size -= sizeof(word), bytes += sizeof(word)) {
        memcpy(&word, bytes, sizeof(word));
        hash = hash_mix(hash, word);
    }
    word = 0;
    if (size && bytes != key) /* the last eight bytes, which overlap the previous word */
        memcpy(&word, bytes + size - sizeof(word), sizeof(word));
    else
        while (size--)
            word = word << 8 | *bytes++;
    /*
     * Mix before the last word, so that a byte that was read twice cannot cancel itself. Mix after
     * it too: multiplication carries bits only upwards, and the lowest bits choose the bucket.
     */
    return (unsigned)hash_mix(hash_mix(hash_mix(hash, 0), word), 0);
}

/*
 * Mixes `text` into `hash`. The terminator is included, so that hashing "ab" then "c" differs from
 * hashing "a" then "bc". NULL counts as empty.
 */
static inline uint64_t hash_text(uint64_t hash, const char *text)
{
    for (; text && *text; text++)
        hash = hash_mix(hash, (unsigned char)*text);
    return hash_mix(hash, 0);
}

#define uthash_fatal(message) out_of_memory()
#define HASH_FUNCTION(key, size, hash) ((hash) = hash_bytes(key, size))
#include <uthash.h>
/*
 * Grow the table when a bucket has 5 entries, not uthash's 10: visiting an entry costs a cache
 * miss.
 */
#undef HASH_BKT_CAPACITY_THRESH
#define HASH_BKT_CAPACITY_THRESH 5U

/* The macros below are for entries with the members `key` and `hh`. */

/* NOLINTBEGIN(bugprone-macro-parentheses) */

#define hash_find(table, wanted)                                                                   \
    ({                                                                                             \
        __typeof__(&*(table)) found_;                                                              \
        __typeof__((table)->key) key_ = (wanted);                                                  \
        HASH_FIND(hh, table, &key_, sizeof(__typeof__(key_)), found_);                             \
        found_;                                                                                    \
    })

#define hash_add(table, entry) HASH_ADD(hh, table, key, sizeof(__typeof__((entry)->key)), entry)

/* Returns the entry with this key, and first adds a zeroed one if there is none. */
#define hash_ensure(table, wanted)                                                                 \
    ({                                                                                             \
        __typeof__(&*(table)) ensured_ = hash_find(table, wanted);                                 \
        if (!ensured_) {                                                                           \
            ensured_ = allocate(1, sizeof(*ensured_));                                             \
            ensured_->key = (wanted);                                                              \
            hash_add(table, ensured_);                                                             \
        }                                                                                          \
        ensured_;                                                                                  \
    })

/* Iterates in order of insertion. The body may remove the current entry. */
#define hash_for_each(entry, table)                                                                \
    for (__typeof__(&*(table)) entry = (table), next_##entry;                                      \
         entry && (next_##entry = entry->hh.next, 1); entry = next_##entry)

#define hash_destroy(table, destroy_entry)                                                         \
    do {                                                                                           \
        __typeof__(&*(table)) first_ = (table);                                                    \
        HASH_CLEAR(hh, table);                                                                     \
        hash_for_each (entry_, first_)                                                             \
            destroy_entry(entry_);                                                                 \
    } while (0)

/* NOLINTEND(bugprone-macro-parentheses) */

static inline uint64_t pair_key(uint32_t high, uint32_t low)
{
    return (uint64_t)high << 32 | low;
}
