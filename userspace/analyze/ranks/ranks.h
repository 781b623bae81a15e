// SPDX-License-Identifier: BSD-2-Clause
/*
 * The loops of one or more captures, joined into distributed jobs. A rank set copies the data that
 * the join needs, so each capture's analysis can be freed before the next begins.
 * docs/reference/ranks.md has the rules.
 */
#pragma once

#include "analyze/findings/findings.h"
#include "analyze/findings/names.h"
#include "analyze/ranks/absent_rank.h"

/* One step of one rank, reduced to what the join needs. */
struct rank_step {
    int64_t number; /* increasing; after pairing, equal on every rank for the same step */
    struct period period;
    uint64_t whole_ns;        /* This time, and those below, include the gap before the step. */
    uint64_t wait_ns;         /* time in collectives that no other work overlapped */
    uint64_t nccl_ns;         /* time in NCCL's kernels, overlapped or not */
    uint64_t message_wait_ns; /* see struct step_gpu */
    /* How the join divides wait_ns among the causes. */
    uint64_t straggler_ns;
    uint64_t bubble_ns;
    uint64_t communication_ns;
    uint32_t kernels;
    uint32_t kernel_us; /* excludes NCCL's kernels */
    uint32_t categories_us[CATEGORY_COUNT];
    bool has_gpu;
    bool is_measured;        /* the recording has enough data to show a wait */
    bool has_optimizer_step; /* the optimiser runs in this step */
};

/* The finding for one category, prepared in case other ranks wait for this rank. */
struct cause_diagnosis {
    struct finding finding; /* its pointers into the loop are cleared */
    bool is_of_input;       /* most of the lost time was spent getting input */
    bool is_finding;        /* the rank's own verdict reports this cause */
};

/* The time that a rank lost to one straggler, for one cause. */
struct delay {
    const struct rank_loop *straggler;
    enum category cause;
    uint64_t lost_ns;
    size_t steps_hit; /* the steps in which the delay was significant */
};

/* How a rank's step numbers relate to its job's. */
struct rank_numbering {
    bool is_rising;   /* the job's numbers rise; if not, `steps` is numbered 1, 2, 3... */
    bool is_shared;   /* a number means the same step on every rank */
    bool is_from_api; /* the job started the recording itself */
    int64_t shift;    /* Add this to the summary's step numbers to get the job's. */
    /* What an earlier join added to the capture's step numbers to get the summary's. */
    int64_t earlier_shift;
};

/* The time that a rank loses to every cause except a straggler. */
struct rank_losses {
    /* The largest finding, with its pointers cleared. Its lost_ns is 0 if there is none. */
    struct finding finding;
    uint64_t lost_ns;
    enum verdict_kind verdict;
};

/* Why a rank may be slow. It is kept in case the other ranks turn out to wait for this one. */
struct rank_diagnosis {
    struct cause_diagnosis *causes[CATEGORY_COUNT];
    struct line_profile compute;
    uint32_t gpu_clock_mhz; /* 0 if unknown */
    bool is_gpu_throttled;  /* any kind of throttling counts, even a power cap */
    struct evidence gpu_health;
};

/* How the join divides a rank's time in collectives. */
struct rank_waits {
    size_t shared_steps;  /* steps after warm-up that another rank also recorded */
    uint64_t shared_ns;   /* whole_ns of those steps */
    uint64_t exchange_ns; /* the stragglers' own waits in the shared steps, summed */
    VECTOR(struct delay) delays;
    uint64_t waited_ns;       /* the sum of the delays */
    uint64_t caused_ns;       /* what all the other ranks lost to this one */
    struct finding straggler; /* its loop is NULL; its advice is NULL if there is no finding */
    /* The largest delay of the largest cause, or NULL. It may be too small for a finding. */
    const struct delay *main_delay;
    uint64_t bubble_ns;
    /* This finding is filled in even if the loss is small. Its `loop` is NULL. */
    struct finding communication;
};

/* A digest of one loop. It outlives the analysis of its capture. */
struct rank_loop {
    size_t capture;
    size_t index;    /* as in struct loop */
    size_t position; /* the loop's place in the order in which reports list loops */
    const char *host;
    const char *title;
    uint32_t pid;
    uint32_t parent_pid;
    bool has_rank;
    struct rank_record rank; /* rank.job may be set even if has_rank is false */
    enum step_method method;
    bool is_evaluation;
    uint64_t start_ns;         /* when the first step began */
    uint64_t length_ns;        /* as in struct loop_summary */
    struct loop_totals totals; /* as they were before the join */
    struct rank_losses own;

    /* Set only for the main loop of a process that may be a rank. */
    VECTOR(struct rank_step) steps;
    struct rank_numbering numbering;
    struct rank_diagnosis diagnosis;
    struct rank_process *process; /* NULL if no NCCL call was recorded */

    /* Set by the join. */
    struct rank_job *job; /* NULL if the loop belongs to no job */
    uint64_t role;        /* equal for ranks that do the same work; 0 if unknown */
    struct rank_waits waits;
};

struct slow_link {
    const struct group *group;    /* the group that loses most time; NULL if no link is slow */
    const struct rank_loop *rank; /* NULL if no single rank stands out */
    uint64_t step_ns;             /* the time that the link costs each step */
};

struct rank_job {
    VECTOR(struct rank_loop *) ranks; /* sorted by position */
    struct rank_loop *reference;      /* the other ranks' steps are paired with this one's */
    bool has_doubtful_pairs;          /* some rank's steps could not be paired for certain */
    bool is_pipeline;
    struct slow_link slow_link;
};

/* The loops of all the captures, and the jobs that the join makes of them. */
struct rank_set {
    VECTOR(struct rank_loop *) loops; /* sorted by capture */
    VECTOR(struct rank_job *) jobs;   /* the job with the most ranks first */
    struct group_set groups;
    struct absence absence;
    /* This join only numbers the steps, so that a second join can select steps by number. */
    bool only_numbers_steps;
    VECTOR(char *) warnings;
    struct string_pool strings;
};

void rank_set_deinit(struct rank_set *set);

/* Returns the loop with this index in this capture, or NULL. */
const struct rank_loop *rank_set_find(const struct rank_set *set, size_t capture, size_t index);

/* The worst verdict of the job's ranks, counting their waits for stragglers. */
enum verdict_kind job_verdict(const struct rank_job *job);

/* Time in collectives by cause, in the order in which the causes are split off. */
struct collective_shares {
    struct collective_share {
        enum category category;
        uint64_t time_ns;
    } items[3];
};

struct collective_shares step_collective_shares(const struct rank_step *step);
struct collective_shares loop_collective_shares(const struct rank_loop *loop);

/* Whether the step counts toward the verdict, which leaves out the warm-up. */
static inline bool is_counted(const struct rank_loop *loop, const struct rank_step *step)
{
    return step >= loop->steps.items + (loop->steps.count - loop->totals.steps);
}

static inline int64_t add_saturating(int64_t a, int64_t b)
{
    int64_t sum;

    if (!__builtin_add_overflow(a, b, &sum))
        return sum;
    return b > 0 ? INT64_MAX : INT64_MIN;
}

/* What to add to the step numbers in the loop's capture to get the job's numbers. */
static inline int64_t shift_of_numbers(const struct rank_loop *loop)
{
    return loop->numbering.is_rising
               ? add_saturating(loop->numbering.earlier_shift, loop->numbering.shift)
               : 0;
}

/* Every rank of a synchronous job runs collectives, so false means that they were not recorded. */
static inline bool has_seen_collectives(const struct rank_loop *loop)
{
    return loop->totals.categories_ns[CATEGORY_COLLECTIVE] || loop->totals.gpu.collective_ns ||
           loop->waits.caused_ns;
}

/* Returns a new string: "rank 3 on gpu7", or "pid 41 on gpu7" if the rank is unknown. */
char *name_rank(const struct rank_loop *loop);
