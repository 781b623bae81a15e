// SPDX-License-Identifier: BSD-2-Clause
/* Time by line or by function, over many stacks. */
#pragma once

#include "analyze/core/time_totals.h"
#include "analyze/stacks/stacks.h"

/* Where stacks spent their time. */
struct site {
    const struct stack *stack; /* the longest of those at `frame`'s line */
    const struct frame *frame; /* in that stack */
    uint64_t time_ns;          /* of all the stacks of the site */
    uint64_t line_ns;          /* of those at this very line */
};

typedef VECTOR(struct site) site_list;

/* The frame by which a stack is counted, or NULL to leave it out. */
typedef const struct frame *frame_chooser(const struct stack *stack);

enum site_grouping {
    BY_LINE,
    BY_FUNCTION, /* each is shown by its costliest line */
};

/* Takes finished totals by stack, and gives its sites, the most time first. */
site_list find_sites(const struct time_totals *stacks, frame_chooser *choose,
                     enum site_grouping grouping);

static inline void site_list_deinit(site_list *sites)
{
    vector_deinit(sites);
}
#define AUTO_SITES CLEANUP(site_list_deinit)

/* The innermost frame of the site's stack beneath which most of that line's time went, or NULL. */
const struct frame *dominant_frame(const struct time_totals *stacks, const struct site *site);
