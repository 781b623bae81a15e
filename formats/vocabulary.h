// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Enumerations that the probes, the agent and the capture share. Captures store these values, so
 * add new ones at the end and never renumber.
 */
#pragma once

#define STALLPLANE_VERSION "0.1.0"

enum level {
    LEVEL_LIGHT = 1,
    LEVEL_NORMAL = 2,
    LEVEL_FULL = 3,
};

/* Which processes a recording covers. Every scope includes the descendants of its processes. */
enum scope {
    SCOPE_COMMAND = 0,
    SCOPE_CALLER = 1, /* the process that called stallplane_start */
    SCOPE_PROCESS = 2,
    SCOPE_PROCESSES = 3,
    SCOPE_CGROUP = 4,
    SCOPE_HOST = 5, /* everything in the tracer's PID namespace */
};

/*
 * Whether stallplane set up the agent in the job, so that recording works without probes. If it did
 * not, processes may have a dormant agent.
 */
static inline _Bool scope_has_agents(enum scope scope)
{
    return scope <= SCOPE_CALLER;
}

/* Whether the processes may belong to jobs that have nothing to do with each other. */
static inline _Bool scope_has_many_jobs(enum scope scope)
{
    return scope >= SCOPE_PROCESSES;
}

/* Whether a process can enter the scope without being forked by a process in it. */
static inline _Bool scope_can_be_entered(enum scope scope)
{
    return scope >= SCOPE_CGROUP;
}

enum process_flag {
    PROCESS_HAS_EXECED = 1 << 0,
    PROCESS_OF_KERNEL = 1 << 1,
};

enum thread_event {
    THREAD_STATUS = 0, /* no change: only the totals so far */
    THREAD_FORK = 1,
    THREAD_EXEC = 2,
    THREAD_EXIT = 3,
    THREAD_FOUND = 4, /* the thread existed before the recording attached */
    THREAD_NAMED = 5, /* another profiler's file gives the thread's name, and nothing else */
};

enum cycle_flag {
    CYCLE_OPEN = 1 << 0, /* unfinished: a later record covers the whole cycle again */
    CYCLE_UNINTERRUPTIBLE = 1 << 1,
    CYCLE_IOWAIT = 1 << 2,
    CYCLE_ESTIMATED = 1 << 3, /* the switch-in was not seen; its time comes from the CPU clock */
    CYCLE_ON_STREAM = 1 << 4, /* the path names a FIFO, a device or the like, not a file */
    CYCLE_STOPPED = 1 << 5,   /* a signal or a debugger stopped the thread */
};

/* Why a stack was taken. */
enum stack_trigger {
    TRIGGER_CPU = 0,
    TRIGGER_SYSCALL = 1,  /* a syscall ended */
    TRIGGER_FAULT = 2,    /* a major page fault ended */
    TRIGGER_BACKWARD = 3, /* PyTorch ran a backward pass */
    TRIGGER_JITTED = 4,   /* JAX called a compiled function */
    TRIGGER_ITERATOR = 5, /* tf.data created an iterator */
    TRIGGER_ASLEEP = 6,   /* taken from outside the thread, during a long wait */
};

enum stack_flag {
    STACK_IN_FAULT = 1 << 0,
    STACK_COLLECTING = 1 << 1, /* the thread was in Python's garbage collector */
    STACK_ON_STREAM = 1 << 2,  /* see CYCLE_ON_STREAM */
    /* The rest are for TRIGGER_ASLEEP. */
    STACK_IOWAIT = 1 << 3,
    STACK_STOPPED = 1 << 4,      /* a signal or a debugger stopped the thread */
    STACK_HAD_GIL_LAST = 1 << 5, /* the thread was the last to hold the GIL */
};

enum wake_context {
    WAKE_UNKNOWN = 0,
    WAKE_TASK = 1,
    /*
     * The waker is valid only for a local socket; otherwise it is just the thread that was
     * interrupted.
     */
    WAKE_SOFTIRQ = 2,
    WAKE_HARDIRQ = 3,
};

enum mark_source {
    SOURCE_API = 0,
    SOURCE_NVTX = 1,
    SOURCE_PYTORCH = 2,
    SOURCE_TENSORFLOW = 3,
    SOURCE_IMPORTED = 4, /* step and input marks like the API's, from another profiler's file */
    SOURCE_FUNCTION = 5, /* MARK_STEP_BEGIN, with no number: a native step function was called */
};

/* The meanings of a mark's `key` and `value` depend on its kind. */
enum mark_kind {
    /*
     * `key` pairs a push with its pop on one thread. For a DataLoader fetch, the push's value
     * identifies the iterator, and the pop's value is 1 if the fetch raised an exception. For an
     * optimiser's step, the value identifies the optimiser. Without Python frames, these values are
     * 0.
     */
    MARK_PUSH = 0,
    MARK_POP = 1,
    MARK_RANGE_START = 2, /* key pairs it with a RANGE_END on any thread of the process */
    MARK_RANGE_END = 3,
    MARK_INSTANT = 4,
    /*
     * `value` is the step's number. `key` is 1 if the step has no number, because an import
     * inferred it from fetches.
     */
    MARK_STEP_BEGIN = 5,
    MARK_STEP_END = 6, /* value is 1 if the step was cancelled */
    MARK_INPUT_BEGIN = 7,
    MARK_INPUT_END = 8,
    MARK_BACKWARD = 9,      /* value is 1 if the pass only returns gradients and stores none */
    MARK_NEW_ITERATOR = 10, /* tf.data: key is the iterator, value its dataset */
    MARK_FETCH_BEGIN = 11,  /* tf.data: key is the iterator, value an enum fetch_kind */
    /*
     * tf.data: `value` is 1 if the iterator was exhausted. A hook may learn that late, and then
     * sends a second mark.
     */
    MARK_FETCH_END = 12,
};

/* What a MARK_FETCH_BEGIN and its MARK_FETCH_END enclose. Probes see only the first kind. */
enum fetch_kind {
    FETCH_OF_TF_DATA = 0,
    FETCH_IN_GRAPH = 1, /* a whole call of a tf.function that has the iterator as an input */
    FETCH_OF_KERAS = 2, /* Keras on JAX takes a batch from its own iterator */
};

enum gpu_op_kind {
    GPU_KERNEL = 0,
    GPU_MEMSET = 1,
    GPU_COPY_TO_DEVICE = 2,
    GPU_COPY_TO_HOST = 3,
    GPU_COPY_ON_DEVICE = 4,
    GPU_COPY_TO_PEER = 5,
    GPU_COPY_ON_HOST = 6,
};

enum memory_kind {
    MEMORY_UNKNOWN = 0,
    MEMORY_PAGEABLE = 1,
    MEMORY_PINNED = 2,
    MEMORY_DEVICE = 3,
    MEMORY_MANAGED = 4,
};

enum gpu_call_kind {
    GPU_CALL_LAUNCH = 0, /* queues a kernel, a graph, a copy or a memset */
    GPU_CALL_WAIT = 1,
    GPU_CALL_OVERHEAD = 2, /* not a call: work by the driver or CUPTI inside a call */
    GPU_CALL_ALLOCATE = 3, /* gets, maps or pins memory. cudaFree is a wait. */
};

enum collective_kind {
    COLLECTIVE_UNKNOWN = 0,
    COLLECTIVE_ALL_REDUCE = 1,
    COLLECTIVE_ALL_GATHER = 2,
    COLLECTIVE_REDUCE_SCATTER = 3,
    COLLECTIVE_ALL_TO_ALL = 4,
    COLLECTIVE_BROADCAST = 5,
    COLLECTIVE_REDUCE = 6,
    COLLECTIVE_GATHER = 7,
    COLLECTIVE_SCATTER = 8,
    COLLECTIVE_SEND = 9,
    COLLECTIVE_RECEIVE = 10,
    COLLECTIVE_KINDS,
};

static inline _Bool is_point_to_point(enum collective_kind kind)
{
    return kind == COLLECTIVE_SEND || kind == COLLECTIVE_RECEIVE;
}

/* GPU health figures for which 0 is a valid value. A set bit means that the figure was read. */
enum gpu_figure {
    FIGURE_THROTTLES = 1 << 0,
    FIGURE_BUSY = 1 << 1,
    FIGURE_PROCESSES = 1 << 2,
    FIGURE_MEMORY_ERRORS = 1 << 3,
    FIGURE_LINK_ERRORS = 1 << 4,
    FIGURE_XIDS = 1 << 5, /* Xid errors, the driver's error reports, are being watched */
};

/* Why a GPU's clock is throttled. */
enum gpu_throttle {
    THROTTLE_POWER_CAP = 1 << 0, /* usual under full load */
    THROTTLE_HEAT = 1 << 1,
    THROTTLE_POWER_BRAKE = 1 << 2,
    THROTTLE_HARDWARE = 1 << 3, /* heat, the power brake, or a power supply fault */
    THROTTLE_SETTING = 1 << 4,  /* an administrator has set the clock */
};

enum gpu_fault {
    FAULT_LOST = 1 << 0,          /* the GPU has fallen off the bus */
    FAULT_REMAP_PENDING = 1 << 1, /* faulty memory is waiting to be remapped or retired */
    FAULT_REMAP_FAILED = 1 << 2,
};

/* The source of a device memory reading. */
enum gpu_memory_source {
    GPU_MEMORY_DRIVER = 0,
    GPU_MEMORY_DRIVER_LATE = 1, /* what was allocated before tracing began is missing */
    GPU_MEMORY_FRAMEWORK = 2,   /* the framework's caching allocator */
};

enum gpu_state {
    GPU_TRACING = 0,
    GPU_UNAVAILABLE = 1, /* GPU tracing never started */
    GPU_FINISHED = 2,    /* if the status has a `detail`, the process may have used the GPU later */
    GPU_CUT_SHORT = 3,
};
