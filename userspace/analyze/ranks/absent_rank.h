// SPDX-License-Identifier: BSD-2-Clause
/* When ranks hang in a collective, finds the rank that they wait for and what it is doing. */
#pragma once

#include "analyze/hangs/hang.h"
#include "analyze/ranks/groups.h"

struct absence {
    const struct rank_process *waiter; /* NULL if no hang in a collective was explained */
    const struct rank_process *absent; /* NULL if no recorded rank is missing from the collective */
    enum hang_cause cause;
    char *headline;
    struct evidence evidence;
};

/* Looks for a rank that never arrived, and then for ranks that are in different collectives. */
struct absence find_absence(const struct group_set *set);
void absence_deinit(struct absence *absence);

/* Rewrites the hangs of one capture's waiting ranks so that they report the absence. */
void apply_absence(const struct absence *absence, const struct group_set *set, size_t capture,
                   hang_list *hangs);
