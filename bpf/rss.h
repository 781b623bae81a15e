// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Reads a process's resident memory. Other events carry the result, so the collector need not poll.
 */
#pragma once

#include "state.h"

enum {
    MM_FILEPAGES = 0,
    MM_ANONPAGES = 1,
    MM_SHMEMPAGES = 3,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct percpu_counter {
    __s64 count; /* without each CPU's pending changes */
};
struct mm_struct {
    unsigned long hiwater_rss; /* updated only before pages are released */
    struct percpu_counter rss_stat[4];
};

/* The layout before Linux 6.2. The verifier of 6.1 refuses a direct load from an array of these. */
typedef struct {
    __s64 counter;
} atomic_long_t;
struct mm_rss_stat {
    atomic_long_t count[4];
};
struct mm_struct___atomic {
    struct mm_rss_stat rss_stat;
};

#pragma clang attribute pop

static __always_inline struct resident_pages resident_pages_of(struct task_struct *task)
{
    struct mm_struct *mm = task->mm;
    struct mm_struct___atomic *older = (void *)mm;
    __s64 pages;

    if (!mm || (task->flags & PF_KTHREAD))
        return (struct resident_pages){0};
    if (bpf_core_field_exists(mm->rss_stat[0].count))
        pages = mm->rss_stat[MM_FILEPAGES].count + mm->rss_stat[MM_ANONPAGES].count +
                mm->rss_stat[MM_SHMEMPAGES].count;
    else if (bpf_core_field_exists(older->rss_stat.count))
        pages = BPF_CORE_READ(older, rss_stat.count[MM_FILEPAGES].counter) +
                BPF_CORE_READ(older, rss_stat.count[MM_ANONPAGES].counter) +
                BPF_CORE_READ(older, rss_stat.count[MM_SHMEMPAGES].counter);
    else
        return (struct resident_pages){0};
    /*
     * Just after an exec, the whole count may still be pending on the CPUs. Report at least 1,
     * because 0 means unknown.
     */
    return (struct resident_pages){.now = pages > 0 ? pages : 1, .earlier_peak = mm->hiwater_rss};
}
