// SPDX-License-Identifier: BSD-2-Clause
/* For tables that would otherwise keep an id for ever. */
#pragma once

#include <errno.h>
#include <signal.h>

#include "collect/proc/procfs.h"

static inline bool task_is_gone(uint32_t tid)
{
    return kill((pid_t)tid, 0) < 0 && errno == ESRCH;
}

static inline void id_list_forget_gone(struct id_list *list)
{
    size_t kept = 0;

    vector_for_each (id, &list->ids)
        if (!task_is_gone(*id))
            list->ids.items[kept++] = *id;
    list->ids.count = kept;
}
