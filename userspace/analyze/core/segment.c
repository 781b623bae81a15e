// SPDX-License-Identifier: BSD-2-Clause
/* The tables that turn a segment's labels into its part. docs/reference/causes.md has them in
 * words. */
#include "analyze/core/segment.h"

#define BY_OTHER_LABELS CATEGORY_COUNT

/* A state that `overrules` is the cause whatever the time was for. */
static const struct {
    enum category category;
    bool overrules;
} states[PATH_STATES] = {
    [PATH_UNSEEN] = {CATEGORY_UNKNOWN},
    [PATH_WAITING] = {CATEGORY_UNKNOWN},
    [PATH_RUNNING] = {CATEGORY_COMPUTE},
    [PATH_FILE_READ] = {CATEGORY_STORAGE},
    [PATH_FILE_WRITE] = {CATEGORY_STORAGE},
    [PATH_PEER] = {CATEGORY_NETWORK},
    [PATH_LOCK] = {CATEGORY_LOCK},
    [PATH_GIL] = {CATEGORY_GIL, .overrules = true},
    [PATH_SLEEP] = {CATEGORY_SLEEP},
    [PATH_PAGE_FAULTS] = {CATEGORY_PAGE_FAULTS},
    [PATH_THROTTLED] = {CATEGORY_CPU_QUOTA, .overrules = true},
    [PATH_PREEMPTED] = {CATEGORY_CPU_CONTENTION, .overrules = true},
    [PATH_COLLECTIVE] = {CATEGORY_COLLECTIVE, .overrules = true},
};

/*
 * What running for each activity is; compute where it has no row. One that `covers_waits` is not
 * the model's work or its input, so whatever it waits for is its own cost.
 */
static const struct {
    enum category category;
    bool covers_waits;
    bool is_input;
} activities[ACTIVITIES] = {
    [ACTIVITY_INPUT] = {CATEGORY_INPUT_CPU, .is_input = true},
    [ACTIVITY_HANDOFF] = {CATEGORY_HANDOFF, .is_input = true},
    [ACTIVITY_COMMUNICATION] = {CATEGORY_COLLECTIVE, .covers_waits = true},
    [ACTIVITY_DEBUG] = {CATEGORY_DEBUG, .covers_waits = true},
    [ACTIVITY_LOGGING] = {CATEGORY_LOGGING, .covers_waits = true},
    [ACTIVITY_COMPILE] = {CATEGORY_COMPILE, .covers_waits = true},
    [ACTIVITY_CALL_OVERHEAD] = {CATEGORY_CALL_OVERHEAD, .covers_waits = true},
    [ACTIVITY_EVALUATION] = {CATEGORY_EVALUATION, .covers_waits = true},
    [ACTIVITY_CHECKPOINT] = {CATEGORY_CHECKPOINT, .covers_waits = true},
    [ACTIVITY_WORKER_STARTUP] = {CATEGORY_WORKER_STARTUP, .covers_waits = true},
    [ACTIVITY_GC] = {CATEGORY_GC, .covers_waits = true},
    [ACTIVITY_BETWEEN_STEPS] = {CATEGORY_BETWEEN_STEPS},
};

/* What the host's compute, its unknown time and its causes become, by what the GPU did. */
static const struct {
    enum category compute, unknown, cause;
} gpu_labels[GPU_LABELS] = {
    [GPU_LABEL_NONE] = {CATEGORY_COMPUTE, CATEGORY_UNKNOWN, BY_OTHER_LABELS},
    [GPU_LABEL_WORKING] = {CATEGORY_GPU_BUSY, CATEGORY_GPU_BUSY, CATEGORY_GPU_BUSY},
    [GPU_LABEL_COLLECTIVE] = {CATEGORY_COLLECTIVE, CATEGORY_COLLECTIVE, CATEGORY_COLLECTIVE},
    [GPU_LABEL_UNSEEN] = {CATEGORY_UNKNOWN, CATEGORY_UNKNOWN, CATEGORY_UNKNOWN},
    [GPU_LABEL_QUEUED] = {CATEGORY_GPU_QUEUED, CATEGORY_GPU_QUEUED, CATEGORY_GPU_QUEUED},
    [GPU_LABEL_TRANSFERRING] = {CATEGORY_GPU_COPY, CATEGORY_GPU_COPY, CATEGORY_GPU_COPY},
    [GPU_LABEL_ALLOCATING] = {CATEGORY_GPU_ALLOCATOR, CATEGORY_GPU_ALLOCATOR,
                              CATEGORY_GPU_ALLOCATOR},
    [GPU_LABEL_LOADING] = {CATEGORY_COMPILE, CATEGORY_COMPILE, CATEGORY_COMPILE},
    [GPU_LABEL_COPYING] = {CATEGORY_GPU_COPY, CATEGORY_GPU_COPY, CATEGORY_GPU_COPY},
    [GPU_LABEL_SYNCING] = {CATEGORY_GPU_SYNC, CATEGORY_GPU_SYNC, CATEGORY_GPU_SYNC},
    [GPU_LABEL_IDLE] = {CATEGORY_LAUNCH_BOUND, CATEGORY_UNKNOWN, BY_OTHER_LABELS},
    [GPU_LABEL_IDLE_AFTER_SYNC] = {CATEGORY_GPU_SYNC, CATEGORY_GPU_SYNC, BY_OTHER_LABELS},
    [GPU_LABEL_IDLE_AFTER_COPY] = {CATEGORY_GPU_COPY, CATEGORY_GPU_COPY, BY_OTHER_LABELS},
    [GPU_LABEL_IDLE_AFTER_ALLOCATING] = {CATEGORY_GPU_ALLOCATOR, CATEGORY_GPU_ALLOCATOR,
                                         BY_OTHER_LABELS},
    [GPU_LABEL_IDLE_AFTER_LOADING] = {CATEGORY_COMPILE, CATEGORY_COMPILE, BY_OTHER_LABELS},
};

enum category host_category_of(enum path_state state, enum activity activity)
{
    if (states[state].overrules)
        return states[state].category;
    /* A model on a CPU takes fresh memory for every result. */
    if (state == PATH_PAGE_FAULTS && (ACTIVITY_BIT(activity) & MODEL_ACTIVITIES))
        return CATEGORY_COMPUTE;
    if (state == PATH_RUNNING || activities[activity].covers_waits)
        return activities[activity].category;
    if (states[state].category == CATEGORY_UNKNOWN && activities[activity].is_input)
        return CATEGORY_INPUT;
    return states[state].category;
}

enum category category_of(enum path_state state, enum activity activity, enum gpu_label gpu)
{
    enum category host = host_category_of(state, activity);

    if (host == CATEGORY_COMPUTE)
        return gpu_labels[gpu].compute;
    if (host == CATEGORY_UNKNOWN)
        return gpu_labels[gpu].unknown;
    /* The GPU's work during evaluation is evaluation's, and hides nothing. */
    if (host == CATEGORY_EVALUATION || gpu_labels[gpu].cause == BY_OTHER_LABELS)
        return host;
    return gpu_labels[gpu].cause;
}
