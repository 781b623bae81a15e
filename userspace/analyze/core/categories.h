// SPDX-License-Identifier: BSD-2-Clause
/* What a step's time is divided into. Most parts are causes: reasons why a step can be slow. */
#pragma once

#include <stdbool.h>

enum category {
    CATEGORY_COMPUTE,
    CATEGORY_GPU_BUSY, /* whatever the host did, the GPU had work */
    CATEGORY_UNKNOWN,
    CATEGORY_HANDOFF,
    CATEGORY_INPUT, /* a wait for input, with no more known */
    CATEGORY_INPUT_CPU,
    CATEGORY_STORAGE,
    CATEGORY_NETWORK,
    CATEGORY_LOCK,
    CATEGORY_GIL,
    CATEGORY_CPU_QUOTA,
    CATEGORY_CPU_CONTENTION,
    CATEGORY_SLEEP,
    CATEGORY_WORKER_STARTUP,
    CATEGORY_CHECKPOINT,
    CATEGORY_GC,
    CATEGORY_PAGE_FAULTS,
    CATEGORY_COMPILE,
    CATEGORY_EVALUATION,
    CATEGORY_LOGGING,
    CATEGORY_DEBUG,
    CATEGORY_CALL_OVERHEAD,
    CATEGORY_BETWEEN_STEPS,
    CATEGORY_LAUNCH_BOUND,
    CATEGORY_GPU_SYNC,
    CATEGORY_GPU_COPY,
    CATEGORY_GPU_ALLOCATOR,
    CATEGORY_GPU_QUEUED,
    CATEGORY_COLLECTIVE, /* in an exchange between ranks, with no compute to hide it */
    /* No single moment shows these. They are split off compute, gpu_busy or collective. */
    CATEGORY_GPU_THROTTLED,
    CATEGORY_GPU_IMBALANCE,
    CATEGORY_GROWTH,
    CATEGORY_SLOW_STEPS,
    CATEGORY_OUTSIDE_MODEL,
    CATEGORY_COMMUNICATION,
    CATEGORY_PIPELINE_BUBBLE,
    CATEGORY_STRAGGLER,
    CATEGORY_COUNT,
};

struct category_words {
    const char *key; /* in JSON */
    const char *label;
    const char *verdict; /* after "73% of step time"; NULL for a part that is no cause */
    bool is_deliberate;  /* the job chose to spend this time, so a long bout of it is no stall */
    bool is_on_gpu;      /* only a timeline of the GPU shows it */
    bool is_in_collective;
};
extern const struct category_words category_words[CATEGORY_COUNT];

static inline bool is_cause(enum category category)
{
    return category_words[category].verdict;
}
