// SPDX-License-Identifier: BSD-2-Clause
/* The output of the analysis: steps, and the loops that they belong to. */
#pragma once

#include "analyze/core/segment.h"
#include "model/observer.h"
#include "model/period_set.h"

/* How a loop's steps were found, the most trusted first. */
enum step_method {
    METHOD_NATIVE_FUNCTION,
    METHOD_PYTHON_FUNCTION,
    METHOD_API,
    METHOD_NVTX,
    METHOD_TORCH_FETCH,
    METHOD_TF_MAIN_THREAD,
    METHOD_TF_OTHER_THREAD,
    METHOD_TF_FUNCTION,
    METHOD_KERAS_FETCH,
    METHOD_TORCH_OPTIMIZER,
    METHOD_TORCH_BACKWARD,
    METHOD_IMPORTED,
    METHOD_IMPORTED_FETCH,
    METHOD_TORCH_EVALUATION,
    METHOD_JITTED_LOOP,
    METHOD_PYTHON_LOOP,
    METHOD_REGULAR_READS,
    STEP_METHODS,
};

struct step_method_info {
    const char *source; /* the name in JSON */
    const char *label;
    const char *description;
    bool means_training; /* its loops count as training, unless known to be evaluation */
};
extern const struct step_method_info step_method_info[STEP_METHODS];

/* Whether the steps were inferred from samples, not marked. */
static inline bool is_inferred(enum step_method method)
{
    return method >= METHOD_JITTED_LOOP;
}

/* Whether steps/tf.c found the steps. */
static inline bool is_tf_data_method(enum step_method method)
{
    return method >= METHOD_TF_MAIN_THREAD && method <= METHOD_KERAS_FETCH;
}

/* A sequence of steps. */
struct loop {
    size_t index; /* in order of appearance */
    const struct thread *thread;
    enum step_method method; /* may change to a more trusted method as the loop goes on */
    bool is_evaluation;
    bool may_be_unrelated_calls; /* its marks may be unrelated calls, not steps of one loop */
    bool runs_model; /* it was seen in a forward or backward pass, or in compiled code */
    /* Its steps were inferred from backward jumps inside the --step-function. */
    bool is_of_step_function;
    bool is_undersampled; /* too few stacks were taken to be sure of every step */
};

/* The work that a step launched, and what its process's GPUs did meanwhile. */
struct step_gpu {
    uint64_t kernels;
    uint64_t kernel_ns;
    uint64_t collective_ns;  /* the part of kernel_ns in collectives, overlapped or not */
    uint64_t pageable_bytes; /* the bytes copied to or from pageable host memory */
    uint64_t pinned_bytes;
    uint64_t pinned_ns;       /* the duration of the pinned copies */
    uint64_t messages;        /* kernels that send or receive */
    uint64_t named_messages;  /* messages that NCCL identified as sends or receives */
    uint64_t message_wait_ns; /* the sum of how much longer each message took than the quickest */
    uint64_t allocations;     /* calls that allocate or free memory */
    uint64_t failed_allocations;
    uint64_t imbalance_ns; /* the mean time that each GPU was idle while another worked */
    /* The part of queued_ns in which the next work to run was in a CUDA graph. */
    uint64_t queued_in_graphs_ns;
    uint64_t last_end_ns; /* when the step's work ended, perhaps after the step; 0 if none */
    uint64_t devices;     /* a bit (id modulo 64) for each GPU that ran its kernels */
    uint64_t busy_ns;
    uint64_t starved_ns; /* GPU idle time while the host waited for input */
    uint64_t queued_ns;  /* GPU idle time while work had been launched */
    uint64_t syncs;      /* calls that waited for the GPU to finish work */
    /* The part of CATEGORY_LAUNCH_BOUND that is in GPU idle periods of BRIEF_NS or more. */
    uint64_t long_gaps_ns;
    bool has_lost_records; /* the GPU may seem idle only because many records were lost */
    bool has_memory;
    struct gpu_memory_use memory; /* the highest of each figure */
};

/* Resident memory. A field is 0 if it was not measured. */
struct step_memory {
    uint64_t resident_bytes; /* the last reading of the step thread's process during the step */
    uint64_t peak_bytes;
    uint64_t workers;       /* the number of that process's descendants */
    uint64_t workers_bytes; /* the descendants' memory; a shared page counts once per process */
};

/* The time from the end of the loop's previous step to the start of this one. */
struct step_gap {
    uint64_t length_ns; /* with tf.data, counted from the latest step of any training loop */
    uint64_t input_ns;
    uint64_t categories_ns[CATEGORY_COUNT];
};

struct step {
    int64_t number;
    struct period period;
    /* Each has_ flag says whether the matching figures below were measured. */
    bool has_input;
    bool has_states;
    bool has_gpu;
    bool has_gpu_waits;
    bool ends_with_gpu_wait; /* if so, the next step begins with no GPU work queued */
    bool has_optimizer_step; /* an optimiser ran during the step */
    uint64_t input_ns;
    /* The step thread's time by state, during input and outside it. Any remainder was not seen. */
    uint64_t input_state_ns[THREAD_STATES];
    uint64_t work_state_ns[THREAD_STATES];
    struct step_memory memory;
    struct step_gpu gpu;
    uint64_t gpu_wait_ns;                   /* the step thread's time in CUDA sync calls */
    uint64_t categories_ns[CATEGORY_COUNT]; /* always sums to the step's length */
    struct step_gap gap;
};

/* These functions include the gap before the step, so that a loop's steps cover the whole loop. */
static inline uint64_t step_whole_ns(const struct step *step)
{
    return step->gap.length_ns + period_length(step->period);
}

static inline struct period step_whole_period(const struct step *step)
{
    return (struct period){step->period.start_ns - step->gap.length_ns, step->period.end_ns};
}

static inline uint64_t step_category_ns(const struct step *step, enum category category)
{
    return step->gap.categories_ns[category] + step->categories_ns[category];
}

/*
 * The time in collectives that no compute overlapped, summed over the is_in_collective categories.
 */
static inline uint64_t collective_time_ns(const uint64_t categories_ns[CATEGORY_COUNT])
{
    uint64_t time_ns = 0;

    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        time_ns += category_info[category].is_in_collective ? categories_ns[category] : 0;
    return time_ns;
}

static inline uint64_t step_input_ns(const struct step *step)
{
    return step->gap.input_ns + step->input_ns;
}

/* Time that the step thread was blocked. The strings last as long as the analysis. */
struct step_wait {
    const char *syscall; /* NULL outside a syscall, as in a page fault */
    const char *resource;
    bool is_input;
    uint64_t blocked_ns;
};

struct device_time {
    uint32_t device;
    uint64_t busy_ns;
};
typedef VECTOR(struct device_time) device_time_list;

/* Data about a step that is too large for struct step. */
struct step_detail {
    struct period_set inputs; /* the step's waits for input */
    VECTOR(struct step_wait) waits;
    segment_list segments; /* in order */
    size_t gap_segments;   /* the number of leading segments that are in the gap */
    size_t jitted_calls;   /* the number of calls of JAX's compiled functions */
    device_time_list device_times;
    segment_list host_segments; /* the same time as `segments`, before it is split by GPU state */
};

void step_detail_deinit(struct step_detail *detail);

/*
 * Receives each step. `step` and `detail` are valid only during the call. `loop` lasts as long as
 * the analysis.
 */
typedef void step_sink(void *context, const struct loop *loop, const struct step *step,
                       const struct step_detail *detail);
