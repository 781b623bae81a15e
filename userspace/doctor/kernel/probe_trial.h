// SPDX-License-Identifier: BSD-2-Clause
/* Does in a child process what the collector does as it starts, and traces only that child. */
#pragma once

#include <stdbool.h>

struct attempt {
    bool was_made;
    int errnum;
    char failure[512]; /* empty if it worked */
};

struct probe_trial {
    bool is_privileged; /* or else no attempt was made: it would say nothing about the collector */
    struct attempt probes;
    struct attempt perf_events;
    struct attempt uprobes;
    struct attempt kernel_symbols;
    struct attempt job_memory;
    bool knows_wakers;
    bool has_safe_return_probes;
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
