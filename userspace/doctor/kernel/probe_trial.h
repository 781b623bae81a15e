// SPDX-License-Identifier: BSD-2-Clause
/* Repeats the collector's start-up in a child process, and traces only that child. */
#pragma once

#include <stdbool.h>

struct attempt {
    bool was_made;
    int errnum;        /* -1 while the attempt is in progress */
    char failure[512]; /* empty if it worked */
};

struct probe_trial {
    bool is_privileged; /* if false, nothing was tried: a failure would prove nothing */
    struct attempt probes;
    struct attempt perf_events;
    struct attempt uprobes;
    struct attempt kernel_symbols;
    struct attempt job_memory;
    bool knows_wakers; /* the probes can tell a wake-up by an interrupt from one by a thread */
    bool has_safe_return_probes; /* see kernel_return_probes_are_safe */
};

void probe_trial_run(struct probe_trial *trial);

static inline bool attempt_worked(const struct attempt *attempt)
{
    return attempt->was_made && !attempt->failure[0];
}

static inline bool attempt_failed(const struct attempt *attempt)
{
    return attempt->was_made && attempt->failure[0];
}
