// SPDX-License-Identifier: BSD-2-Clause
/* Time, summed by what it is charged to. A zeroed one is empty. */
#pragma once

#include <stdbool.h>

#include "base/vector.h"

struct tally_item {
    const void *subject;
    uint32_t number;
    uint64_t time_ns;
};

struct tally {
    struct tally_entry *entries;
    VECTOR(struct tally_item) items; /* the most time first, once it is finished */
    uint64_t total_ns;
    bool has_overflowed; /* some of the total is in no item */
};

/* A subject and a number together make an item. Ignores a NULL subject with no number. */
void tally_add(struct tally *tally, const void *subject, uint32_t number, uint64_t time_ns);
/* Before it is finished. It never goes below 0. */
void tally_subtract(struct tally *tally, const void *subject, uint64_t time_ns);
/* `from` may be finished or not. */
void tally_merge(struct tally *tally, const struct tally *from);
void tally_finish(struct tally *tally);
void tally_deinit(struct tally *tally);

/* A zeroed item for an empty tally. */
static inline struct tally_item tally_top(const struct tally *tally)
{
    return tally->items.count ? tally->items.items[0] : (struct tally_item){0};
}
