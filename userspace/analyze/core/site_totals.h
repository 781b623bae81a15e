// SPDX-License-Identifier: BSD-2-Clause
/* Sums the time of many stacks by source line or by function. */
#pragma once

#include "analyze/core/time_totals.h"
#include "analyze/stacks/stacks.h"

/* A line or function, and the time that stacks spent there. */
struct site {
    const struct stack *stack; /* the stack with the most time at `frame`'s line */
    const struct frame *frame; /* points into `stack` */
    uint64_t time_ns;          /* the total of all the site's stacks */
    uint64_t line_ns;          /* the part of time_ns that was at `frame`'s line */
};

typedef VECTOR(struct site) site_list;

/* Returns the frame under which a stack is counted, or NULL to leave the stack out. */
typedef const struct frame *frame_chooser(const struct stack *stack);

enum site_grouping {
    BY_LINE,
    BY_FUNCTION, /* a function is represented by its costliest line */
};

/*
 * Groups `stacks` into sites. Call time_totals_finish on `stacks` first. Each item's subject must
 * be a struct stack. The site with the most time is first.
 */
site_list find_sites(const struct time_totals *stacks, frame_chooser *choose,
                     enum site_grouping grouping);

static inline void site_list_deinit(site_list *sites)
{
    vector_deinit(sites);
}
#define AUTO_SITES CLEANUP(site_list_deinit)

/*
 * Among the frames that the site's line calls, directly or not, finds the innermost one that has at
 * least half of that line's time. May return NULL.
 */
const struct frame *dominant_frame(const struct time_totals *stacks, const struct site *site);
