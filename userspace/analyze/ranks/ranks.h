// SPDX-License-Identifier: BSD-2-Clause
/*
 * The loops of one capture or of many, joined into distributed jobs. A set copies the little that
 * it needs, so each capture's analysis can be dropped before the next begins.
 * docs/reference/ranks.md has the rules.
 */
#pragma once

#include "analyze/findings/findings.h"
#include "analyze/findings/names.h"
#include "analyze/ranks/absent_rank.h"

struct rank_step {
    int64_t number; /* rising, and once paired the same on every rank */
    struct period period;
    uint64_t whole_ns; /* with the gap before it, as are its parts */
    uint64_t wait_ns;  /* in collectives, with nothing to hide it */
    uint64_t nccl_ns;
    uint64_t message_wait_ns; /* as in step_gpu */
    /* The parts of wait_ns that the join puts down to each cause. */
    uint64_t straggler_ns;
    uint64_t bubble_ns;
    uint64_t communication_ns;
    uint32_t kernels;
    uint32_t kernel_us; /* not NCCL's */
    uint32_t categories_us[CATEGORY_COUNT];
    bool has_gpu;
    bool is_measured; /* a wait would have been seen */
    bool steps_optimizer;
};

/* What a finding of one part would say, should the others turn out to wait for it. */
struct cause_diagnosis {
    struct finding finding; /* with no pointers to its loop */
    bool is_of_input;
    bool is_finding;
};

/* What one rank lost to another, for one reason. */
struct delay {
    const struct rank_loop *straggler;
    enum category cause;
    uint64_t lost_ns;
    size_t steps_hit;
};

/* How a rank's step numbers relate to its job's. */
struct rank_numbering {
    bool is_rising;        /* if not, the numbers in `steps` are positions in the sequence */
    bool is_shared;        /* a number means the same step on every rank */
    bool is_from_api;      /* the job started the recording itself */
    int64_t shift;         /* from its summary's numbers to the job's */
    int64_t earlier_shift; /* from its capture's numbers to its summary's, by an earlier join */
};

/* What a rank loses by itself, to every cause but a straggler. */
struct rank_losses {
    struct finding finding; /* the largest, with no pointers; its lost_ns is 0 if there is none */
    uint64_t lost_ns;
    enum verdict_kind verdict;
};

/* Why a rank may be slow. It is kept in case the other ranks turn out to wait for this one. */
struct rank_diagnosis {
    struct cause_diagnosis *causes[CATEGORY_COUNT];
    struct line_profile compute;
    uint32_t gpu_clock_mhz; /* 0 if unknown */
    bool is_gpu_throttled;  /* for any reason */
    struct evidence gpu_health;
};

/* What the join finds a rank's time in collectives to be spent on. */
struct rank_waits {
    size_t shared_steps; /* the steps that count, and that another rank has too */
    uint64_t shared_ns;
    uint64_t exchange_ns; /* in those steps: the shortest wait of any rank */
    VECTOR(struct delay) delays;
    uint64_t waited_ns;             /* the sum of the delays */
    uint64_t caused_ns;             /* what all the other ranks lost to this one */
    struct finding straggler;       /* with no loop; it has no advice if it is no finding */
    const struct delay *main_delay; /* even if it is too small for a finding; or NULL */
    uint64_t bubble_ns;
    struct finding communication; /* with no loop, and whatever its size */
};

/* A digest of one loop. It outlives the analysis of its capture. */
struct rank_loop {
    size_t capture;
    size_t index;    /* as in struct loop */
    size_t position; /* among all the set's loops, as reports list them */
    const char *host;
    const char *title;
    uint32_t pid;
    uint32_t parent_pid;
    bool has_rank;
    struct rank_record rank; /* its job may be known though its rank is not */
    enum step_method method;
    bool is_evaluation;
    uint64_t start_ns; /* of its first step */
    uint64_t length_ns;
    struct loop_totals totals; /* before the join */
    struct rank_losses own;

    /* Set only for a process's main loop, and only if that may be a rank's. */
    VECTOR(struct rank_step) steps;
    struct rank_numbering numbering;
    struct rank_diagnosis diagnosis;
    struct rank_process *process; /* NULL if it made no call of NCCL's that was seen */

    /* Set by the join. */
    struct rank_job *job; /* NULL if it is in none */
    uint64_t role;        /* equal for ranks that do the same work; or 0 */
    struct rank_waits waits;
};

struct slow_link {
    const struct group *group;    /* the one that loses most; NULL if no link is slow */
    const struct rank_loop *rank; /* NULL if it could be any of that group's */
    uint64_t step_ns;
};

struct rank_job {
    VECTOR(struct rank_loop *) ranks; /* in order */
    struct rank_loop *reference;      /* by whose steps the others' are numbered */
    bool has_doubtful_pairs;
    bool is_pipeline;
    struct slow_link slow_link;
};

struct rank_set {
    VECTOR(struct rank_loop *) loops; /* by capture */
    VECTOR(struct rank_job *) jobs;   /* the most ranks first */
    struct group_set groups;
    struct absence absence;
    bool only_numbers_steps; /* it is a first join, for a second that picks steps by number */
    VECTOR(char *) warnings;
    struct string_pool strings;
};

void rank_set_deinit(struct rank_set *set);

/* NULL if it has no such loop. */
const struct rank_loop *rank_set_find(const struct rank_set *set, size_t capture, size_t index);

enum verdict_kind job_verdict(const struct rank_job *job);

/* The causes that the join finds in time spent in collectives, in the order that they claim it. */
struct collective_shares {
    struct collective_share {
        enum category category;
        uint64_t time_ns;
    } items[3];
};

struct collective_shares step_collective_shares(const struct rank_step *step);
struct collective_shares loop_collective_shares(const struct rank_loop *loop);

static inline bool is_counted(const struct rank_loop *loop, const struct rank_step *step)
{
    return step >= loop->steps.items + (loop->steps.count - loop->totals.steps);
}

static inline int64_t add_saturating(int64_t a, int64_t b)
{
    int64_t sum;

    return !__builtin_add_overflow(a, b, &sum) ? sum : b > 0 ? INT64_MAX : INT64_MIN;
}

/* What to add to the numbers in its capture. */
static inline int64_t shift_of_numbers(const struct rank_loop *loop)
{
    return loop->numbering.is_rising
               ? add_saturating(loop->numbering.earlier_shift, loop->numbering.shift)
               : 0;
}

/* Every rank of a synchronous job spends some time in collectives. */
static inline bool has_seen_collectives(const struct rank_loop *loop)
{
    return loop->totals.categories_ns[CATEGORY_COLLECTIVE] || loop->totals.gpu.collective_ns ||
           loop->waits.caused_ns;
}

/* "rank 3 on gpu7", or "pid 41 on gpu7" for one with no number. */
char *name_rank(const struct rank_loop *loop);
