// SPDX-License-Identifier: BSD-2-Clause
/* All the steps of one loop, and their sums. */
#pragma once

#include "analyze/loops/cause_totals.h"
#include "analyze/loops/outside_model.h"
#include "analyze/loops/step_groups.h"
#include "base/units.h"
#include "model/thinned.h"

/* The worse, the later. */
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
 * Over the steps that count. The first few may be warm-up, and those before `verdict_from_ns` were
 * recorded too lightly to be judged. Either kind counts only if no other follows.
 */
struct loop_totals {
    size_t steps;
    uint64_t length_ns;
    uint64_t median_ns;
    uint64_t whole_ns; /* with the gaps before them */
    uint64_t whole_median_ns;
    uint64_t input_ns;        /* the same */
    uint64_t input_length_ns; /* the whole of those whose input was measured */
    uint64_t input_state_ns[THREAD_STATES];
    uint64_t work_state_ns[THREAD_STATES];
    uint64_t gpu_length_ns; /* the length of those with GPU data */
    uint64_t gpu_holes_ns;  /* the length of those among them that lost many records */
    size_t gpu_steps;
    struct step_gpu gpu; /* only its counts and durations */
    uint64_t gpu_wait_ns;
    uint64_t categories_ns[CATEGORY_COUNT]; /* these add up to whole_ns */
};

static inline bool is_gpu_bound(const struct loop_totals *totals)
{
    return totals->categories_ns[CATEGORY_GPU_BUSY] > totals->whole_ns / 2;
}

struct finding;

struct loop_summary {
    const struct loop *loop;
    VECTOR(struct step) steps;
    struct period_set inputs;
    uint64_t length_ns;      /* of every step */
    uint64_t devices;        /* as in step_gpu */
    bool has_rising_numbers; /* a job may number its steps afresh in each epoch */
    bool has_warm_up;        /* its very first step is among those that are wanted */
    uint64_t verdict_from_ns;
    size_t wanted_steps;
    size_t uncounted_steps; /* they come first */
    struct loop_totals totals;
    VECTOR(struct step_wait) waits; /* of the steps that count, the longest first */
    struct wait_total *wait_totals;
    struct cause_totals by_category[CATEGORY_COUNT]; /* of the steps that count */
    VECTOR(struct segment) stalls; /* for the timeline: like ones that adjoin are one */
    uint64_t longest_in_stall_ns;  /* of the segments in the last; the stall has that one's names */
    struct period found_period;    /* of all its steps, wanted or not */
    struct cause_totals *warm_up;  /* of the first steps, by part; NULL if they all count */
    size_t warm_up_steps;
    device_time_list device_times;      /* by device */
    const timed_steps_list *timed_list; /* its steps that have no detail; or NULL */
    struct timed_steps timed;           /* their sum */

    uint64_t activities_ns[ACTIVITIES]; /* these add up to whole_ns too */
    uint64_t compute_ns[ACTIVITIES];    /* and these to the part `compute` */
    struct step_groups groups;          /* until it is finished */
    struct step_group compute;          /* from then on */
    struct unnamed_compute unnamed;     /* until it is finished */
    uint64_t compute_faults_ns;         /* of the model's compute, in page faults */

    /* From comparing its steps. */
    struct extra_code slow_code;
    enum category slow_category; /* what that is counted as; CATEGORY_COMPUTE if there is none */
    uint64_t slow_code_ns;
    bool has_rollouts; /* the slow code steps an environment, and stays compute */
    struct extra_code growing_code;
    uint64_t grows_from_ns, grows_to_ns;
    struct extra_code outside_model;

    const struct finding *communication; /* what the join says of that cause; or NULL */

    enum verdict_kind verdict;
    bool has_unseen_gpu; /* it is UNSURE because its GPU has no timeline */
    uint64_t lost_ns;    /* to all its causes together */
};

typedef VECTOR(struct loop_summary) loop_list;

/* Frees the others. */
void loop_list_keep(loop_list *loops, const bool *is_kept);

/* It must have a step. */
static inline struct period loop_summary_period(const struct loop_summary *summary)
{
    return (struct period){summary->steps.items[0].period.start_ns,
                           vector_last(&summary->steps)->period.end_ns};
}

/* The time that its steps and their gaps take, with those that do not count or were only timed. */
uint64_t loop_summary_covered_ns(const struct loop_summary *summary);

uint64_t loop_summary_warm_up_ns(const struct loop_summary *summary);

/* Up to this much of one of its steps turns out to be another part. Returns how much. */
uint64_t loop_summary_move(struct loop_summary *summary, struct step *step, enum category from,
                           enum category to, uint64_t time_ns);

/* Some compute turns out to be another part. */
void loop_summary_move_activity(struct loop_summary *summary, enum activity activity,
                                enum category category, uint64_t time_ns);

static inline const struct step *loop_summary_first_counted(const struct loop_summary *summary)
{
    return summary->steps.items + summary->uncounted_steps;
}

/* A step that is not wanted is kept until the finish, since loops are chosen by all their steps. */
void loop_summary_add(struct loop_summary *summary, struct step_numbers wanted,
                      const struct step *step, const struct step_detail *detail);

/* Works out `totals` and `waits`. It may be left with no steps. explain_uneven_steps comes next. */
void loop_summary_finish(struct loop_summary *summary, struct step_numbers wanted);
void loop_summary_deinit(struct loop_summary *summary);

/* The index of the first step that ends after this time. */
size_t loop_summary_seek(const struct loop_summary *summary, uint64_t time_ns);

/* The index of the step that holds this time, or steps.count. */
size_t loop_summary_step_at(const struct loop_summary *summary, uint64_t time_ns);

/* Orders loops before they are finished. An evaluation loop comes after any other. */
bool loop_has_more_steps(const struct loop_summary *summary, const struct loop_summary *other);
