// SPDX-License-Identifier: BSD-2-Clause
/* Each category's wording, advice and colour, and the rules that give a segment its category. */
#include "analyze/core/categories.h"

/* clang-format off */
const struct category_info category_info[CATEGORY_COUNT] = {
    [CATEGORY_COMPUTE] = {
        .key = "compute",
        .label = "compute",
        .paint = {"#9db8d9", "plain"},
        .data_sources = DATA_THREADS,
    },
    [CATEGORY_GPU_BUSY] = {
        .key = "gpu_busy",
        .label = "GPU at work",
        .paint = {"#8fd0a8", "bands"},
        .data_sources = DATA_GPU,
        .is_on_gpu = true,
    },
    [CATEGORY_UNKNOWN] = {
        .key = "unknown",
        .label = "unknown",
        .paint = {"#c9ccd2", "crossed"},
        .data_sources = DATA_STEPS,
    },
    [CATEGORY_HANDOFF] = {
        .key = "handoff",
        .label = "batch hand-off",
        .phrase = "goes to passing batches between processes",
        .evidence = "pickling and sharing batches",
        .remedy = "Return fewer and larger tensors in each batch: each tensor is sent separately.",
        .paint = {"#cdb99a", "upright"},
        .data_sources = DATA_THREADS,
    },
    [CATEGORY_INPUT] = {
        .key = "input",
        .label = "waiting for input",
        .phrase = "waits for input",
        .evidence = "waiting, for reasons that were not recorded",
        .evidence_on = "waiting on",
        .remedy = "Record with the probes, at --level normal, to see why. If you already did, the "
                  "input comes from outside the job.",
        .paint = {"#f2d27a", "dashes"},
        .data_sources = DATA_INPUT | DATA_THREADS,
    },
    [CATEGORY_INPUT_CPU] = {
        .key = "input_cpu",
        .label = "preparing input",
        .phrase = "waits for CPU work on the input",
        .evidence = "busy on the CPU",
        .remedy = "Do that work once, ahead of training, or cache its result.",
        .paint = {"#f5c242", "falling"},
        .data_sources = DATA_THREADS,
        .could_use_workers = true,
    },
    [CATEGORY_STORAGE] = {
        .key = "storage",
        .label = "reading files",
        .phrase = "waits for storage",
        .evidence = "waiting for files",
        .evidence_on = "waiting for",
        .remedy = "Read fewer, larger pieces in order, or keep the data on a faster disk or in "
                  "memory.",
        .paint = {"#c39bea", "level"},
        .data_sources = DATA_THREADS,
        .could_use_workers = true,
    },
    [CATEGORY_NETWORK] = {
        .key = "network",
        .label = "network",
        .phrase = "waits for the network",
        .evidence = "waiting on sockets",
        .evidence_on = "waiting for",
        .remedy = "Make concurrent or batched requests, or keep a local copy.",
        .paint = {"#f79256", "rising"},
        .data_sources = DATA_THREADS,
        .could_use_workers = true,
    },
    [CATEGORY_LOCK] = {
        .key = "lock",
        .label = "lock",
        .phrase = "waits for a lock",
        .evidence = "waiting for a lock",
        .evidence_on = "waiting to lock",
        .remedy = "Hold the lock for less time, share it between readers, or give each worker its "
                  "own. More workers would only queue for it.",
        .paint = {"#f27f88", "grid"},
        .data_sources = DATA_THREADS,
    },
    [CATEGORY_GIL] = {
        .key = "gil",
        .label = "interpreter lock",
        .phrase = "waits for Python's GIL",
        .evidence = "holding the GIL",
        .remedy = "Move that thread's work into a process, or have it run less often.",
        .paint = {"#ef9ed2", "pluses"},
        .data_sources = DATA_THREADS,
    },
    [CATEGORY_CPU_QUOTA] = {
        .key = "cpu_quota",
        .label = "CPU quota",
        .phrase = "is throttled by a CPU quota",
        .remedy = "Raise the CPU limit, or size thread pools and workers to it (OMP_NUM_THREADS, "
                  "num_workers).",
        .paint = {"#e08e6d", "bricks"},
        .data_sources = DATA_THREADS,
    },
    [CATEGORY_CPU_CONTENTION] = {
        .key = "cpu_contention",
        .label = "waiting for a CPU",
        .phrase = "waits for a free CPU",
        .remedy = "Move the other work to other CPUs or another host, or widen this job's "
                  "affinity.",
        .paint = {"#c5d65c", "dots"},
        .data_sources = DATA_THREADS,
    },
    [CATEGORY_SLEEP] = {
        .key = "sleep",
        .label = "sleeping",
        .phrase = "waits for code that sleeps",
        .evidence = "sleeping",
        .remedy = "Shorten or remove the sleep, or wait for the event itself.",
        .paint = {"#6fcfe0", "waves"},
        .data_sources = DATA_THREADS,
        .could_use_workers = true,
    },
    [CATEGORY_STOPPED] = {
        .key = "stopped",
        .label = "stopped",
        .phrase = "is stopped by a signal or a debugger",
        .evidence = "stopped by a signal or a debugger",
        .remedy = "Find what stops the job, such as a CPU limiter, gang scheduling or a profiler "
                  "that pauses it, and turn that off.",
        .paint = {"#e0c2a8", "M2 2v4M5 2v4"},
        .data_sources = DATA_THREADS,
    },
    [CATEGORY_WORKER_STARTUP] = {
        .key = "worker_startup",
        .label = "starting workers",
        .phrase = "waits for workers to start",
        .evidence = "starting up, before a first batch",
        .remedy = "Keep the workers between epochs (persistent_workers=True), or do their set-up "
                  "once, before they start.",
        .paint = {"#a3a1f7", "arrows"},
        .data_sources = DATA_THREADS,
        .is_deliberate = true,
    },
    [CATEGORY_CHECKPOINT] = {
        .key = "checkpoint",
        .label = "saving files",
        .phrase = "goes to saving checkpoints",
        .evidence = "saving files",
        .evidence_on = "saving",
        .remedy = "Save less often, save less, or save in the background.",
        .paint = {"#5fc7b5", "squares"},
        .data_sources = DATA_THREADS,
        .is_deliberate = true,
    },
    [CATEGORY_GC] = {
        .key = "gc",
        .label = "garbage collection",
        .phrase = "goes to garbage collection",
        .remedy = "Call gc.freeze() after set-up, and collect less often: raise gc.set_threshold, "
                  "and take gc.collect() out of the loop.",
        .paint = {"#a9c47f", "rings"},
        .data_sources = DATA_THREADS,
    },
    [CATEGORY_PAGE_FAULTS] = {
        .key = "page_faults",
        .label = "page faults",
        .phrase = "goes to page faults",
        .evidence = "touching fresh memory",
        .remedy = "Reuse buffers instead of allocating them for each batch, or use huge pages.",
        .paint = {"#d9a5a5", "triangles"},
        .data_sources = DATA_THREADS,
    },
    [CATEGORY_COMPILE] = {
        .key = "compile",
        .label = "compiling",
        .phrase = "goes to compiling",
        .evidence = "compiling",
        .remedy = "Keep the shapes and types of the arguments the same from call to call, and "
                  "compile once, outside the loop.",
        .paint = {"#b99cf5", "diamonds"},
        .data_sources = DATA_THREADS,
        .is_deliberate = true,
    },
    [CATEGORY_EVALUATION] = {
        .key = "evaluation",
        .label = "evaluation",
        .phrase = "goes to evaluation",
        .evidence = "evaluating",
        .remedy = "Evaluate less often, on fewer batches, or in another process.",
        .paint = {"#f29ac8", "checks"},
        .data_sources = DATA_THREADS,
        .is_deliberate = true,
    },
    [CATEGORY_LOGGING] = {
        .key = "logging",
        .label = "logging",
        .phrase = "goes to logging",
        .evidence = "logging",
        .evidence_on = "logging to",
        .remedy = "Log less often, log less data, or write the log in the background.",
        .paint = {"#e6dd6b", "tees"},
        .data_sources = DATA_THREADS,
        .is_deliberate = true,
    },
    [CATEGORY_DEBUG] = {
        .key = "debug",
        .label = "debugging aids",
        .phrase = "goes to a debugging aid",
        .evidence = "in a debugging aid",
        .remedy = "Switch the debugging aid off: detect_anomaly, a profiler, a debugger or a "
                  "check for NaNs.",
        .paint = {"#ff9f9f", "crosses"},
        .data_sources = DATA_THREADS,
        .is_deliberate = true,
    },
    [CATEGORY_CALL_OVERHEAD] = {
        .key = "call_overhead",
        .label = "repeated set-up",
        .phrase = "goes to set-up that is repeated",
        .evidence = "repeating set-up that could be reused",
        .remedy = "Do that set-up once, before the loop.",
        .paint = {"#d8b06a", "arches"},
        .data_sources = DATA_THREADS,
        .is_deliberate = true,
    },
    [CATEGORY_BETWEEN_STEPS] = {
        .key = "between_steps",
        .label = "work between steps",
        .phrase = "goes to other work between steps",
        .evidence = "busy outside the marked steps",
        .remedy = "Do that work less often or in the background. If it belongs to the step, "
                  "move it inside the step's marks.",
        .paint = {"#bfaed0", "points"},
        .data_sources = DATA_THREADS,
        .is_deliberate = true,
    },
    [CATEGORY_LAUNCH_BOUND] = {
        .key = "launch_bound",
        .label = "launching GPU work",
        .phrase = "leaves the GPU idle while the host launches work",
        .remedy = "Launch fewer and larger kernels: a bigger batch, a fused optimiser, "
                  "torch.compile or CUDA graphs.",
        .paint = {"#f0b35e", "stitches"},
        .data_sources = DATA_GPU,
        .is_on_gpu = true,
    },
    [CATEGORY_GPU_SYNC] = {
        .key = "gpu_sync",
        .label = "refilling after a sync",
        .phrase = "leaves the GPU idle after the host has waited for it",
        .remedy = "Keep results on the GPU and read them less often: .item(), .cpu() and "
                  "printing a tensor all wait for the GPU.",
        .paint = {"#e58ac0", "ticks"},
        .data_sources = DATA_GPU,
        .is_on_gpu = true,
    },
    [CATEGORY_GPU_COPY] = {
        .key = "gpu_copy",
        .label = "copies to and from the GPU",
        .phrase = "goes to copies between the host and the GPU",
        .remedy = "Copy from pinned memory and do not wait (pin_memory=True, non_blocking=True), "
                  "or copy less.",
        .paint = {"#b79df0", "backticks"},
        .data_sources = DATA_GPU,
        .is_on_gpu = true,
    },
    [CATEGORY_GPU_ALLOCATOR] = {
        .key = "gpu_allocator",
        .label = "allocating GPU memory",
        .phrase = "goes to freeing and allocating GPU memory",
        .remedy = "Free up GPU memory: use a smaller batch, or set "
                  "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True. Take any empty_cache() out "
                  "of the loop.",
        .paint = {"#d9b48f", "ladders"},
        .data_sources = DATA_GPU,
        .is_on_gpu = true,
    },
    [CATEGORY_GPU_QUEUED] = {
        .key = "gpu_queued",
        .label = "work queued and not running",
        .phrase = "waits for the GPU to begin work that is queued",
        .remedy = "See whether another process uses the GPU (nvidia-smi). If none does, a stream "
                  "waits for an event, a host function or another GPU: the timeline shows which "
                  "kernel is held back.",
        .paint = {"#e3c86f", "bars"},
        .data_sources = DATA_GPU,
        .is_on_gpu = true,
    },
    [CATEGORY_COLLECTIVE] = {
        .key = "collective",
        .label = "collectives",
        .paint = {"#74b9f2", "posts"},
        .data_sources = DATA_RANKS,
        .is_in_collective = true,
    },
    [CATEGORY_GPU_THROTTLED] = {
        .key = "gpu_throttled",
        .label = "a throttled GPU",
        .phrase = "is lost to a throttled GPU",
        .remedy = "Have that GPU's cooling and power supply checked (nvidia-smi -q -d "
                  "PERFORMANCE), or use another.",
        .paint = {"#ff8f80", "vees"},
        .data_sources = DATA_GPU,
        .is_on_gpu = true,
    },
    [CATEGORY_GPU_IMBALANCE] = {
        .key = "gpu_imbalance",
        .label = "uneven GPUs",
        .phrase = "leaves some GPUs idle while others work",
        .remedy = "Run a process for each GPU (DistributedDataParallel or FSDP), or split each "
                  "batch so that the GPUs work at once.",
        .paint = {"#b5cf8a", "hooks"},
        .data_sources = DATA_GPU,
        .is_deliberate = true,
        .is_on_gpu = true,
    },
    [CATEGORY_GROWTH] = {
        .key = "growth",
        .label = "growth",
        .phrase = "goes to work that grows with every step",
        .remedy = "Find what that code keeps from step to step, such as a list, a cache or a "
                  "graph, and reset or bound it.",
        .paint = {"#ff9d6e", "steps"},
        .data_sources = DATA_THREADS,
        .is_deliberate = true,
    },
    [CATEGORY_SLOW_STEPS] = {
        .key = "slow_steps",
        .label = "slow steps",
        .phrase = "goes to code that only some steps run",
        .remedy = "Run that code less often, on less data, or in the background.",
        .paint = {"#f7b9a1", "corners"},
        .data_sources = DATA_THREADS,
        .is_deliberate = true,
    },
    [CATEGORY_OUTSIDE_MODEL] = {
        .key = "outside_model",
        .label = "code outside the model",
        .phrase = "goes to code outside the model",
        .evidence = "busy outside the model",
        .remedy = "Run that code less often, do it on whole tensors, or move it to the loader's "
                  "workers or to another process.",
        .paint = {"#8fd6d0", "tiles"},
        .data_sources = DATA_THREADS,
        .is_deliberate = true,
    },
    [CATEGORY_COMMUNICATION] = {
        .key = "communication",
        .label = "communication",
        .phrase = "goes to communication that no compute hides",
        .remedy = "Send less data, or less often: accumulate gradients, use a larger batch or a "
                  "smaller dtype, or overlap the exchange with compute. If the bandwidth is below "
                  "the network's, NCCL_DEBUG=INFO shows NCCL's transport.",
        .paint = {"#7fb0ff", "zeds"},
        .data_sources = DATA_RANKS,
        .is_in_collective = true,
    },
    [CATEGORY_PIPELINE_BUBBLE] = {
        .key = "pipeline_bubble",
        .label = "the pipeline's bubble",
        .phrase = "waits for the pipeline's other stages",
        .remedy = "Use more micro-batches in a step, an interleaved schedule, or fewer stages; "
                  "and give the stages equal work.",
        .paint = {"#a6d4f0", "cups"},
        .data_sources = DATA_RANKS,
        .is_deliberate = true,
        .is_in_collective = true,
    },
    [CATEGORY_STRAGGLER] = {
        .key = "straggler",
        .label = "waiting for a rank",
        .phrase = "waits for a slower rank",
        .paint = {"#f4786b", "weave"},
        .data_sources = DATA_RANKS,
        .is_in_collective = true,
    },
};
/* clang-format on */

/* The rest of this file maps a segment's labels to its category. See docs/reference/causes.md. */

/* A value for `cause` in gpu_labels: the segment keeps the host's category. */
#define KEEP_HOST_CAUSE CATEGORY_COUNT

/*
 * The category of each state. If `overrides_activity` is set, that category applies in every
 * activity.
 */
static const struct {
    enum category category;
    bool overrides_activity;
} states[PATH_STATES] = {
    [PATH_UNSEEN] = {CATEGORY_UNKNOWN},
    [PATH_WAITING] = {CATEGORY_UNKNOWN},
    [PATH_RUNNING] = {CATEGORY_COMPUTE},
    [PATH_FILE_READ] = {CATEGORY_STORAGE},
    [PATH_FILE_WRITE] = {CATEGORY_STORAGE},
    [PATH_PEER] = {CATEGORY_NETWORK},
    [PATH_LOCK] = {CATEGORY_LOCK},
    [PATH_GIL] = {CATEGORY_GIL, .overrides_activity = true},
    [PATH_SLEEP] = {CATEGORY_SLEEP},
    [PATH_STOPPED] = {CATEGORY_STOPPED, .overrides_activity = true},
    [PATH_PAGE_FAULTS] = {CATEGORY_PAGE_FAULTS},
    [PATH_THROTTLED] = {CATEGORY_CPU_QUOTA, .overrides_activity = true},
    [PATH_PREEMPTED] = {CATEGORY_CPU_CONTENTION, .overrides_activity = true},
    [PATH_COLLECTIVE] = {CATEGORY_COLLECTIVE, .overrides_activity = true},
};

/*
 * The category of CPU time in each activity; compute if the activity has no row. If `covers_waits`
 * is set, waits during the activity get that category too, because the activity is neither the
 * model's work nor its input.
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

/*
 * A segment's final category, by GPU label. The host's own category selects the field: `compute`,
 * `unknown`, or `cause` for any other.
 */
static const struct {
    enum category compute, unknown, cause;
} gpu_labels[GPU_LABELS] = {
    [GPU_LABEL_NONE] = {CATEGORY_COMPUTE, CATEGORY_UNKNOWN, KEEP_HOST_CAUSE},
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
    [GPU_LABEL_IDLE] = {CATEGORY_LAUNCH_BOUND, CATEGORY_UNKNOWN, KEEP_HOST_CAUSE},
    [GPU_LABEL_IDLE_AFTER_SYNC] = {CATEGORY_GPU_SYNC, CATEGORY_GPU_SYNC, KEEP_HOST_CAUSE},
    [GPU_LABEL_IDLE_AFTER_COPY] = {CATEGORY_GPU_COPY, CATEGORY_GPU_COPY, KEEP_HOST_CAUSE},
    [GPU_LABEL_IDLE_AFTER_ALLOCATING] = {CATEGORY_GPU_ALLOCATOR, CATEGORY_GPU_ALLOCATOR,
                                         KEEP_HOST_CAUSE},
    [GPU_LABEL_IDLE_AFTER_LOADING] = {CATEGORY_COMPILE, CATEGORY_COMPILE, KEEP_HOST_CAUSE},
};

enum category host_category_of(enum path_state state, enum activity activity)
{
    if (states[state].overrides_activity)
        return states[state].category;
    /* A model on a CPU allocates memory for every result, so its page faults are normal. */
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
    /*
     * GPU work during evaluation belongs to evaluation, so a busy GPU does not change the category.
     */
    if (host == CATEGORY_EVALUATION || gpu_labels[gpu].cause == KEEP_HOST_CAUSE)
        return host;
    return gpu_labels[gpu].cause;
}
