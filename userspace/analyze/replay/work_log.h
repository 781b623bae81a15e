// SPDX-License-Identifier: BSD-2-Clause
/*
 * What a job's threads did during some of a loop's steps, on the critical path or off it. The log
 * is bounded: once it is full, it keeps evenly spaced stretches of consecutive steps. Which threads
 * are the loader's workers is known only at the end, so it covers all that might be.
 */
#pragma once

#include "analyze/core/step.h"
#include "analyze/window/thread_window.h"

enum piece_kind {
    PIECE_CPU,
    PIECE_WAIT,       /* for something outside the job. Idle time makes no piece. */
    PIECE_GPU_WAIT,   /* the step thread waited for the GPU to finish its work */
    PIECE_PREEMPTED,  /* `other` had the CPU */
    PIECE_THROTTLED,  /* a CPU quota kept it from running */
    PIECE_GIL_WAIT,   /* `owner` had the GIL, if the piece is on the path */
    PIECE_LOCK_WAIT,  /* `other` had the lock */
    PIECE_LOCK_HELD,  /* repeats time of the owner's, during which a thread waited for its lock */
    PIECE_HELPER_CPU, /* CPU time of a thread or a program that works beside the owner */
    PIECE_DELIVERY,   /* takes no time: a DataLoader worker finished a batch */
    PIECE_PROMPT,     /* takes no time: the step thread gave the idle owner something to do */
};

enum piece_flag {
    PIECE_OF_INPUT = 1 << 0,      /* on the path: the step thread was getting a batch */
    PIECE_OF_MODEL = 1 << 1,      /* on the path: a faster model would shorten it */
    PIECE_IN_FETCH = 1 << 2,      /* a library's frame shows that a batch was being made */
    PIECE_IS_FIRST = 1 << 3,      /* the owner had not yet delivered a batch */
    PIECE_CONTINUES = 1 << 4,     /* the rest of a wait that began in the previous step */
    PIECE_OF_HELPER = 1 << 5,     /* the owner waited for a helper, which did this */
    PIECE_HOLDS_GIL = 1 << 6,     /* the interpreter was running */
    PIECE_FREES_GIL = 1 << 7,     /* an extension was running, so the GIL was probably free */
    PIECE_IN_EVALUATION = 1 << 8, /* off the path: the step thread was evaluating meanwhile */
};

/* Some time of one kind. Like pieces that are close in time are merged. */
struct piece {
    /* A thread of the training process, or the main thread of a process that it started. */
    const struct thread *owner;
    const struct thread *other;
    uint64_t line; /* the frame_line_id of the Python line, or 0 */
    uint64_t time_ns;
    uint8_t kind;         /* enum piece_kind */
    uint8_t category;     /* enum category, ignoring the GPU's work */
    uint8_t gpu_category; /* what the GPU worked on meanwhile; CATEGORY_COMPUTE if nothing */
    uint16_t flags;
};

typedef VECTOR(struct piece) piece_list;

struct logged_step {
    size_t index;         /* in the loop */
    size_t position;      /* among the steps that were offered to the log */
    struct period period; /* with the gap before the step */
    piece_list path;      /* the critical path, in order */
    piece_list others;    /* the other threads' time; each owner's is in order */
    size_t cost;
    unsigned fetches;          /* an epoch's first step has more than the others */
    uint64_t own_running_ns;   /* the step thread's CPU time outside input */
    uint64_t quick_handoff_ns; /* its waits for workers to pass it shared memory */
    uint64_t slow_handoff_ns;  /* likewise, but long enough for the worker to have been busy */
};

/* A zeroed log is empty. */
struct work_log {
    VECTOR(struct logged_step) steps;
    size_t offered;           /* how many steps were offered */
    unsigned halvings;        /* one stretch in 2 to this power is kept */
    size_t cost;              /* of the steps that are kept */
    uint32_t quota_millicpus; /* the last quota that throttled a thread; 0 if none did */
};

/* Limits what all the logs of one capture take, however many loops it has. Start it at zero. */
struct log_budget {
    size_t kept;
    size_t examined;
};

/* Call this from the step's sink, while the window still holds the step. */
void work_log_add(struct work_log *log, struct log_budget *budget,
                  const struct thread_window *window, const struct thread *step_thread,
                  size_t index, const struct step *step, const struct step_detail *detail);
void work_log_deinit(struct work_log *log);

/*
 * The owner of a thread's pieces: the thread itself in the training process, and elsewhere the
 * worker process that it belongs to or helps. NULL for a thread that is outside the job.
 */
const struct thread *owner_of(const struct thread_window *window, const struct thread *step_thread,
                              const struct thread *thread);
