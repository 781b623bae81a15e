// SPDX-License-Identifier: BSD-2-Clause
/* The tables that turn a segment's labels into its part. docs/causes.md has them in words. */
#include "analyze/segment.h"

#define BY_OTHER_LABELS PARTS

/* A state that `overrules` is the cause whatever the time was for. */
static const struct {
    enum part part;
    bool overrules;
} states[PATH_STATES] = {
    [PATH_UNSEEN] = {PART_UNKNOWN},
    [PATH_WAITING] = {PART_UNKNOWN},
    [PATH_RUNNING] = {PART_COMPUTE},
    [PATH_FILE_READ] = {PART_STORAGE},
    [PATH_FILE_WRITE] = {PART_STORAGE},
    [PATH_PEER] = {PART_NETWORK},
    [PATH_LOCK] = {PART_LOCK},
    [PATH_GIL] = {PART_GIL, .overrules = true},
    [PATH_SLEEP] = {PART_SLEEP},
    [PATH_PAGE_FAULTS] = {PART_PAGE_FAULTS},
    [PATH_THROTTLED] = {PART_CPU_QUOTA, .overrules = true},
    [PATH_PREEMPTED] = {PART_CPU_CONTENTION, .overrules = true},
    [PATH_COLLECTIVE] = {PART_COLLECTIVE, .overrules = true},
};

/*
 * What running for each activity is; compute where it has no row. One that `covers_waits` is not
 * the model's work or its input, so whatever it waits for is its own cost.
 */
static const struct {
    enum part part;
    bool covers_waits;
    bool is_input;
} activities[ACTIVITIES] = {
    [ACTIVITY_INPUT] = {PART_INPUT_CPU, .is_input = true},
    [ACTIVITY_HANDOFF] = {PART_HANDOFF, .is_input = true},
    [ACTIVITY_COMMUNICATION] = {PART_COLLECTIVE, .covers_waits = true},
    [ACTIVITY_DEBUG] = {PART_DEBUG, .covers_waits = true},
    [ACTIVITY_LOGGING] = {PART_LOGGING, .covers_waits = true},
    [ACTIVITY_COMPILE] = {PART_COMPILE, .covers_waits = true},
    [ACTIVITY_CALL_OVERHEAD] = {PART_CALL_OVERHEAD, .covers_waits = true},
    [ACTIVITY_EVALUATION] = {PART_EVALUATION, .covers_waits = true},
    [ACTIVITY_CHECKPOINT] = {PART_CHECKPOINT, .covers_waits = true},
    [ACTIVITY_WORKER_STARTUP] = {PART_WORKER_STARTUP, .covers_waits = true},
    [ACTIVITY_GC] = {PART_GC, .covers_waits = true},
    [ACTIVITY_BETWEEN_STEPS] = {PART_BETWEEN_STEPS},
};

/* What the host's compute, its unknown time and its causes become, by what the GPU did. */
static const struct {
    enum part compute, unknown, cause;
} gpu_labels[GPU_LABELS] = {
    [GPU_LABEL_NONE] = {PART_COMPUTE, PART_UNKNOWN, BY_OTHER_LABELS},
    [GPU_LABEL_WORKING] = {PART_GPU_BUSY, PART_GPU_BUSY, PART_GPU_BUSY},
    [GPU_LABEL_COLLECTIVE] = {PART_COLLECTIVE, PART_COLLECTIVE, PART_COLLECTIVE},
    [GPU_LABEL_UNSEEN] = {PART_UNKNOWN, PART_UNKNOWN, PART_UNKNOWN},
    [GPU_LABEL_QUEUED] = {PART_GPU_QUEUED, PART_GPU_QUEUED, PART_GPU_QUEUED},
    [GPU_LABEL_TRANSFERRING] = {PART_GPU_COPY, PART_GPU_COPY, PART_GPU_COPY},
    [GPU_LABEL_ALLOCATING] = {PART_GPU_ALLOCATOR, PART_GPU_ALLOCATOR, PART_GPU_ALLOCATOR},
    [GPU_LABEL_LOADING] = {PART_COMPILE, PART_COMPILE, PART_COMPILE},
    [GPU_LABEL_COPYING] = {PART_GPU_COPY, PART_GPU_COPY, PART_GPU_COPY},
    [GPU_LABEL_SYNCING] = {PART_GPU_SYNC, PART_GPU_SYNC, PART_GPU_SYNC},
    [GPU_LABEL_IDLE] = {PART_LAUNCH_BOUND, PART_UNKNOWN, BY_OTHER_LABELS},
    [GPU_LABEL_IDLE_AFTER_SYNC] = {PART_GPU_SYNC, PART_GPU_SYNC, BY_OTHER_LABELS},
    [GPU_LABEL_IDLE_AFTER_COPY] = {PART_GPU_COPY, PART_GPU_COPY, BY_OTHER_LABELS},
    [GPU_LABEL_IDLE_AFTER_ALLOCATING] = {PART_GPU_ALLOCATOR, PART_GPU_ALLOCATOR, BY_OTHER_LABELS},
    [GPU_LABEL_IDLE_AFTER_LOADING] = {PART_COMPILE, PART_COMPILE, BY_OTHER_LABELS},
};

enum part host_part_of(enum path_state state, enum activity activity)
{
    if (states[state].overrules)
        return states[state].part;
    /* A model on a CPU takes fresh memory for every result. */
    if (state == PATH_PAGE_FAULTS && (ACTIVITY_BIT(activity) & MODEL_ACTIVITIES))
        return PART_COMPUTE;
    if (state == PATH_RUNNING || activities[activity].covers_waits)
        return activities[activity].part;
    if (states[state].part == PART_UNKNOWN && activities[activity].is_input)
        return PART_INPUT;
    return states[state].part;
}

enum part part_of(enum path_state state, enum activity activity, enum gpu_label gpu)
{
    enum part host = host_part_of(state, activity);

    if (host == PART_COMPUTE)
        return gpu_labels[gpu].compute;
    if (host == PART_UNKNOWN)
        return gpu_labels[gpu].unknown;
    /* The GPU's work during evaluation is evaluation's, and hides nothing. */
    if (host == PART_EVALUATION || gpu_labels[gpu].cause == BY_OTHER_LABELS)
        return host;
    return gpu_labels[gpu].cause;
}
