// SPDX-License-Identifier: BSD-2-Clause
/* What a step's time is divided into. Most parts are causes: reasons why a step can be slow. */
#pragma once

#include <stdbool.h>

enum part {
    PART_COMPUTE,
    PART_GPU_BUSY, /* whatever the host did, the GPU had work */
    PART_UNKNOWN,
    PART_HANDOFF,
    PART_INPUT, /* a wait for input, with no more known */
    PART_INPUT_CPU,
    PART_STORAGE,
    PART_NETWORK,
    PART_LOCK,
    PART_GIL,
    PART_CPU_QUOTA,
    PART_CPU_CONTENTION,
    PART_SLEEP,
    PART_WORKER_STARTUP,
    PART_CHECKPOINT,
    PART_GC,
    PART_PAGE_FAULTS,
    PART_LAUNCH_BOUND,
    PART_GPU_SYNC,
    PART_GPU_COPY,
    PART_COLLECTIVE, /* in an exchange between ranks, with no compute to hide it */
    PART_STRAGGLER,  /* the part of that which went to waiting for a late rank */
    PARTS,
};

struct part_words {
    const char *key; /* in JSON */
    const char *label;
    const char *verdict; /* after "73% of step time"; NULL for a part that is no cause */
    /* The share of step time from which it is a finding. Healthy jobs have some of the higher. */
    unsigned percent;
};
extern const struct part_words part_words[PARTS];

static inline bool is_cause(enum part part)
{
    return part_words[part].verdict;
}
