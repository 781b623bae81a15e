// SPDX-License-Identifier: BSD-2-Clause
/* Steps and the loops that they belong to: what the analysis yields. */
#pragma once

#include "model/period_set.h"
#include "model/threads.h"

/* How a loop's steps were found, the most trusted first. */
enum step_method {
    METHOD_API,
    METHOD_NVTX,
    METHOD_TORCH_FETCH,
    METHOD_TF_MAIN_THREAD,
    METHOD_TF_OTHER_THREAD,
    METHOD_TORCH_OPTIMIZER,
    METHOD_TORCH_BACKWARD,
    STEP_METHODS,
};

struct method_words {
    const char *source; /* in JSON */
    const char *label;
    const char *description;
};
extern const struct method_words method_words[STEP_METHODS];

/* A sequence of steps. */
struct loop {
    size_t index; /* in order of appearance */
    const struct thread *thread;
    enum step_method method; /* may improve as the loop goes on */
};

/* The work that a step launched, and what its process's GPUs did meanwhile. */
struct step_gpu {
    uint64_t kernels;
    uint64_t kernel_ns;
    uint64_t last_end_ns; /* of its work, which may outlast it; 0 if there was none */
    uint64_t devices;     /* a bit for each that ran one of its kernels, by id modulo 64 */
    uint64_t busy_ns;
    uint64_t starved_ns; /* idle while the host waited for input */
};

struct step {
    int64_t number;
    struct period period;
    bool has_input; /* each says whether the figures after it were measured */
    bool has_states;
    bool has_gpu;
    uint64_t input_ns;
    /* The step thread's time, in input and outside it. What they leave over was not seen. */
    uint64_t input_state_ns[THREAD_STATES];
    uint64_t work_state_ns[THREAD_STATES];
    struct step_gpu gpu;
};

/* These always add up to the step's length. */
struct step_parts {
    uint64_t input_ns;
    uint64_t compute_ns; /* the step thread running, outside input */
    uint64_t unknown_ns;
};

static inline struct step_parts step_parts(const struct step *step)
{
    uint64_t compute_ns = step->work_state_ns[STATE_RUNNING];

    return (struct step_parts){step->input_ns, compute_ns,
                               period_length(step->period) - step->input_ns - compute_ns};
}

/* Time that the step thread was blocked. The strings last as long as the analysis. */
struct step_wait {
    const char *syscall; /* NULL outside one, as in a page fault */
    const char *resource;
    bool is_input;
    uint64_t blocked_ns;
};

/* What comes with a step but is too big to be part of it. */
struct step_detail {
    struct period_set inputs;
    VECTOR(struct step_wait) waits;
};

/* Everything is lent for the call, but the loop lasts as long as the analysis. */
typedef void step_sink(void *context, const struct loop *loop, const struct step *step,
                       const struct step_detail *detail);
