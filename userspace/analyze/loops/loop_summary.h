// SPDX-License-Identifier: BSD-2-Clause
/* All the steps of one loop, and their totals. */
#pragma once

#include "analyze/loops/cause_totals.h"
#include "analyze/loops/outside_model.h"
#include "analyze/loops/step_groups.h"
#include "base/units.h"
#include "model/thinned.h"

/* In order of increasing severity. */
enum verdict_kind {
    VERDICT_NONE, /* there is nothing to judge */
    VERDICT_OK,
    VERDICT_UNSURE,
    VERDICT_STALLS,
    VERDICT_SLOW,
    VERDICT_HANG,
    VERDICT_KINDS,
};
extern const char *const verdict_keys[VERDICT_KINDS]; /* as in JSON; NULL for none */

/*
 * Totals over the counted steps. Warm-up steps are not counted, and neither are steps before
 * `verdict_from_ns`, which were recorded with too little detail. Both kinds do count if the loop
 * has no later steps. A step's gap is the time since the previous step.
 */
struct loop_totals {
    size_t steps;
    uint64_t length_ns;
    uint64_t median_ns;       /* the median step length, without the gap */
    uint64_t whole_ns;        /* the steps, and the gaps before them */
    uint64_t whole_median_ns; /* the median step length, with the gap */
    uint64_t input_ns;        /* input time in the steps and their gaps */
    uint64_t input_length_ns; /* whole_ns of the steps whose input was measured */
    /* The step thread's time by state, during input and outside it. */
    uint64_t input_state_ns[THREAD_STATES];
    uint64_t work_state_ns[THREAD_STATES];
    uint64_t gpu_length_ns;     /* length_ns of the steps with GPU data */
    uint64_t gpu_incomplete_ns; /* length_ns of the steps that lost many GPU records */
    size_t gpu_steps;
    struct step_gpu gpu;                    /* only the counts and durations are filled in */
    uint64_t gpu_wait_ns;                   /* the step thread's time in CUDA sync calls */
    uint64_t categories_ns[CATEGORY_COUNT]; /* these add up to whole_ns */
};

static inline bool is_gpu_bound(const struct loop_totals *totals)
{
    return totals->categories_ns[CATEGORY_GPU_BUSY] > totals->whole_ns / 2;
}

struct finding;
struct replay;
struct work_log;

struct loop_summary {
    const struct loop *loop;
    VECTOR(struct step) steps;
    struct period_set inputs; /* when the loop was getting batches */
    uint64_t length_ns;       /* the total length of the wanted steps, counted or not */
    uint64_t devices;         /* as in step_gpu */
    bool has_rising_numbers;  /* false if the job restarts its numbering, as in each epoch */
    bool has_warm_up;         /* the loop's first step is among the wanted steps */
    uint64_t verdict_from_ns; /* see struct loop_totals */
    size_t wanted_steps;      /* how many steps are in the range that the user asked for */
    size_t uncounted_steps;   /* how many steps at the start are left out of the totals */
    struct loop_totals totals;
    VECTOR(struct step_wait) waits;                  /* the counted steps' waits, longest first */
    struct wait_total *wait_totals;                  /* becomes `waits` when the loop is finished */
    struct cause_totals by_category[CATEGORY_COUNT]; /* covers only the counted steps */
    /* The segments of lost time, for the timeline. Adjacent segments of one category are merged. */
    VECTOR(struct segment) stalls;
    /* The lost time of the segment that labels the last stall, which is usually its longest. */
    uint64_t longest_in_stall_ns;
    struct period found_period;   /* spans all the loop's steps, wanted or not */
    struct cause_totals *warm_up; /* by category; NULL if the loop has no warm-up steps */
    size_t warm_up_steps;
    device_time_list device_times;      /* by device */
    const timed_steps_list *timed_list; /* the steps that were only timed; or NULL */
    struct timed_steps timed;           /* the sum of timed_list */

    uint64_t activities_ns[ACTIVITIES]; /* these add up to totals.whole_ns */
    uint64_t compute_ns[ACTIVITIES];    /* these add up to the category `compute` */
    struct step_groups groups;          /* freed by explain_uneven_steps */
    struct step_group compute;          /* all the groups, merged by explain_uneven_steps */
    struct unnamed_compute unnamed;     /* freed by explain_uneven_steps */
    uint64_t compute_faults_ns;         /* the portion of compute spent in page faults */

    /* Set by explain_uneven_steps. slow_code is the code that only the slow steps run. */
    struct extra_code slow_code;
    enum category slow_category; /* slow_code's category; CATEGORY_COMPUTE if there is none */
    uint64_t slow_code_ns;       /* slow_code's time in all the counted steps */
    /* slow_code runs a reinforcement-learning environment, so it remains compute. */
    bool has_rollouts;
    struct extra_code growing_code;      /* code that takes longer in late steps than early ones */
    uint64_t grows_from_ns, grows_to_ns; /* a step's compute, at the loop's start and end */
    struct extra_code outside_model;     /* see outside_model.h */

    const struct finding *communication; /* the finding from comparing the ranks; or NULL */

    struct work_log *work_log; /* NULL until the first step */
    struct replay *replay;     /* see attach_replay */

    enum verdict_kind verdict;
    const struct thread *killed_worker; /* a worker whose death ended the loop; may be NULL */
    bool has_unseen_gpu; /* the verdict is UNSURE because the GPU's work was not recorded */
    uint64_t lost_ns;    /* the total of all the causes */
    double speedup;      /* how many times as fast it would be without them; 0 if unknown */
};

typedef VECTOR(struct loop_summary) loop_list;

/* Keeps the loops whose entry in `is_kept` is true, and frees the others. */
void loop_list_keep(loop_list *loops, const bool *is_kept);

/* The loop must have at least one step. */
static inline struct period loop_summary_period(const struct loop_summary *summary)
{
    return (struct period){.start_ns = summary->steps.items[0].period.start_ns,
                           .end_ns = vector_last(&summary->steps)->period.end_ns};
}

/* The total time of the steps and their gaps, including uncounted steps and those only timed. */
uint64_t loop_summary_covered_ns(const struct loop_summary *summary);

uint64_t loop_summary_warm_up_ns(const struct loop_summary *summary);

/*
 * Moves up to `time_ns` of a step from one category to another, taking from the gap first, and
 * updates the loop's totals. Returns the time moved.
 */
uint64_t loop_summary_move(struct loop_summary *summary, struct step *step, enum category from,
                           enum category to, uint64_t time_ns);

/* Updates the totals by activity after some compute has been moved to `category`. */
void loop_summary_move_activity(struct loop_summary *summary, enum activity activity,
                                enum category category, uint64_t time_ns);

static inline const struct step *loop_summary_first_counted(const struct loop_summary *summary)
{
    return summary->steps.items + summary->uncounted_steps;
}

/*
 * Adds a step. Even a step outside `wanted` is kept until loop_summary_finish, because choosing
 * which loops to report needs all their steps.
 */
void loop_summary_add(struct loop_summary *summary, struct step_numbers wanted,
                      const struct step *step, const struct step_detail *detail);

/*
 * Drops the unwanted steps, which may be all of them, and computes `totals` and `waits`. Call
 * explain_uneven_steps next.
 */
void loop_summary_finish(struct loop_summary *summary, struct step_numbers wanted);
void loop_summary_deinit(struct loop_summary *summary);

/* The index of the first step that ends after this time. */
size_t loop_summary_seek(const struct loop_summary *summary, uint64_t time_ns);

/* The index of the step that contains this time, or steps.count. */
size_t loop_summary_step_at(const struct loop_summary *summary, uint64_t time_ns);

/*
 * Whether `summary` has more steps than `other`, except that an evaluation loop loses to any other
 * kind. The loops need not be finished.
 */
bool loop_has_more_steps(const struct loop_summary *summary, const struct loop_summary *other);
