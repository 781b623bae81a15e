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
    PART_COMPILE,
    PART_EVALUATION,
    PART_LOGGING,
    PART_DEBUG,
    PART_CALL_OVERHEAD,
    PART_BETWEEN_STEPS,
    PART_LAUNCH_BOUND,
    PART_GPU_SYNC,
    PART_GPU_COPY,
    PART_GPU_ALLOCATOR,
    PART_GPU_QUEUED,
    PART_COLLECTIVE, /* in an exchange between ranks, with no compute to hide it */
    /* No single moment shows these. They are split off compute, gpu_busy or collective. */
    PART_GPU_THROTTLED,
    PART_GPU_IMBALANCE,
    PART_GROWTH,
    PART_SLOW_STEPS,
    PART_OUTSIDE_MODEL,
    PART_COMMUNICATION,
    PART_PIPELINE_BUBBLE,
    PART_STRAGGLER,
    PARTS,
};

struct part_words {
    const char *key; /* in JSON */
    const char *label;
    const char *verdict; /* after "73% of step time"; NULL for a part that is no cause */
    bool is_deliberate;  /* the job chose to spend this time, so a long bout of it is no stall */
    bool is_on_gpu;      /* only a timeline of the GPU shows it */
    bool is_in_collective;
};
extern const struct part_words part_words[PARTS];

static inline bool is_cause(enum part part)
{
    return part_words[part].verdict;
}

/* A loop is slow once all its causes together take this share: curing them would gain 1.25x. */
#define SLOW_PERCENT 20
/* A cause is listed from this share. */
#define LISTED_PERCENT 2
/* Less than a tenth of something is too little to name, to doubt a verdict for, or to call a hit.
 */
#define MINOR_DIVISOR 10
