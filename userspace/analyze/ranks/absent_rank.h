// SPDX-License-Identifier: BSD-2-Clause
/* Of ranks that hang in collectives: the one that they wait for, and where it stands. */
#pragma once

#include "analyze/hangs/hang.h"
#include "analyze/ranks/groups.h"

struct absence {
    const struct rank_process *waiter; /* NULL if no ranks hang so */
    const struct rank_process *absent; /* NULL if none of those recorded is to blame */
    enum hang_cause cause;
    char *headline;
    struct evidence evidence;
};

struct absence find_absence(const struct group_set *set);
void absence_deinit(struct absence *absence);

/* Has the hangs of one capture's waiting ranks tell of it. */
void apply_absence(const struct absence *absence, const struct group_set *set, size_t capture,
                   hang_list *hangs);
