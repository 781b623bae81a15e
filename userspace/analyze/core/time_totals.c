// SPDX-License-Identifier: BSD-2-Clause
/* A hash table of summed times, which becomes a sorted list when it is finished. */
#include "analyze/core/time_totals.h"

#include "base/hash.h"

#define MAX_ITEMS 8192

struct total_key {
    const void *subject;
    uint64_t number;
};

struct total_entry {
    struct total_key key;
    uint64_t time_ns;
    UT_hash_handle hh;
};

void time_totals_add(struct time_totals *totals, const void *subject, uint32_t number,
                     uint64_t time_ns)
{
    struct total_key key = {.subject = subject, .number = number};

    if (!subject && !number)
        return;
    const struct total_entry *known = hash_find(totals->entries, key);

    totals->total_ns += time_ns;
    if (known || HASH_COUNT(totals->entries) < MAX_ITEMS)
        hash_ensure(totals->entries, key)->time_ns += time_ns;
    else
        totals->has_overflowed = true;
}

void time_totals_subtract(struct time_totals *totals, const void *subject, uint64_t time_ns)
{
    struct total_key key = {.subject = subject};
    struct total_entry *entry = hash_find(totals->entries, key);

    if (!entry)
        return;
    time_ns = time_ns < entry->time_ns ? time_ns : entry->time_ns;
    entry->time_ns -= time_ns;
    totals->total_ns -= time_ns;
}

void time_totals_merge(struct time_totals *totals, const struct time_totals *from)
{
    hash_for_each (entry, from->entries)
        time_totals_add(totals, entry->key.subject, (uint32_t)entry->key.number, entry->time_ns);
    vector_for_each (item, &from->items)
        time_totals_add(totals, item->subject, item->number, item->time_ns);
}

static int compare_longest_first(const struct total_entry *a, const struct total_entry *b)
{
    return COMPARE(b->time_ns, a->time_ns);
}

void time_totals_finish(struct time_totals *totals)
{
    /* This sort is stable, so equal items do not change places from one run to the next. */
    HASH_SORT(totals->entries, compare_longest_first); /* NOLINT(clang-analyzer-*) */
    hash_for_each (entry, totals->entries)
        vector_push(&totals->items, (struct time_total){
                                        .subject = entry->key.subject,
                                        .number = (uint32_t)entry->key.number,
                                        .time_ns = entry->time_ns,
                                    });
    hash_destroy(totals->entries, free);
}

void time_totals_deinit(struct time_totals *totals)
{
    hash_destroy(totals->entries, free);
    vector_deinit(&totals->items);
    *totals = (struct time_totals){0};
}
