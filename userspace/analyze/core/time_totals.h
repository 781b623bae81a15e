// SPDX-License-Identifier: BSD-2-Clause
/* Sums time by an arbitrary key. A zeroed table is empty. */
#pragma once

#include <stdbool.h>

#include "base/vector.h"

struct time_total {
    const void *subject;
    uint32_t number;
    uint64_t time_ns;
};

struct time_totals {
    struct total_entry *entries;
    VECTOR(struct time_total) items; /* filled by time_totals_finish, the most time first */
    uint64_t total_ns;
    bool has_overflowed; /* the table was full, so some of total_ns is in no item */
};

/* An item's key is its subject and number together. Ignores a NULL subject whose number is 0. */
void time_totals_add(struct time_totals *totals, const void *subject, uint32_t number,
                     uint64_t time_ns);
/*
 * Subtracts from the item that has this subject and the number 0, stopping at a time of 0. Call
 * this before time_totals_finish.
 */
void time_totals_subtract(struct time_totals *totals, const void *subject, uint64_t time_ns);
/* Adds the items of `from`, whether or not time_totals_finish has been called on it. */
void time_totals_merge(struct time_totals *totals, const struct time_totals *from);
/* Moves the totals into `items`. The table is then called finished. */
void time_totals_finish(struct time_totals *totals);
void time_totals_deinit(struct time_totals *totals);

/* The item with the most time in a finished table, or a zeroed item if the table is empty. */
static inline struct time_total time_totals_top(const struct time_totals *totals)
{
    return totals->items.count ? totals->items.items[0] : (struct time_total){0};
}
