// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/core/time_totals.h"

#include "base/hash.h"

#define MAX_ITEMS 8192

struct tally_key {
    const void *subject;
    uint64_t number;
};

struct tally_entry {
    struct tally_key key;
    uint64_t time_ns;
    UT_hash_handle hh;
};

void tally_add(struct tally *tally, const void *subject, uint32_t number, uint64_t time_ns)
{
    struct tally_key key = {subject, number};

    if (!subject && !number)
        return;
    const struct tally_entry *known = hash_find(tally->entries, key);

    tally->total_ns += time_ns;
    if (known || HASH_COUNT(tally->entries) < MAX_ITEMS)
        hash_ensure(tally->entries, key)->time_ns += time_ns;
    else
        tally->has_overflowed = true;
}

void tally_subtract(struct tally *tally, const void *subject, uint64_t time_ns)
{
    struct tally_key key = {.subject = subject};
    struct tally_entry *entry = hash_find(tally->entries, key);

    if (!entry)
        return;
    time_ns = time_ns < entry->time_ns ? time_ns : entry->time_ns;
    entry->time_ns -= time_ns;
    tally->total_ns -= time_ns;
}

void tally_merge(struct tally *tally, const struct tally *from)
{
    hash_for_each (entry, from->entries)
        tally_add(tally, entry->key.subject, (uint32_t)entry->key.number, entry->time_ns);
    vector_for_each (item, &from->items)
        tally_add(tally, item->subject, item->number, item->time_ns);
}

static int compare_most_first(const struct tally_entry *a, const struct tally_entry *b)
{
    return COMPARE(b->time_ns, a->time_ns);
}

void tally_finish(struct tally *tally)
{
    /* This sort is stable, so equal items do not change places from one run to the next. */
    HASH_SORT(tally->entries, compare_most_first); /* NOLINT(clang-analyzer-*) */
    hash_for_each (entry, tally->entries)
        vector_push(
            &tally->items,
            (struct tally_item){entry->key.subject, (uint32_t)entry->key.number, entry->time_ns});
    hash_destroy(tally->entries, free);
}

void tally_deinit(struct tally *tally)
{
    hash_destroy(tally->entries, free);
    vector_deinit(&tally->items);
    *tally = (struct tally){0};
}
