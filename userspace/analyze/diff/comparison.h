// SPDX-License-Identifier: BSD-2-Clause
/* What changed in a mean step from one run to another. docs/reference/diff.md has the rules. */
#pragma once

#include "analyze/diff/compared_run.h"
#include "analyze/diff/statistics.h"
#include "analyze/replay/replay.h"

/* One part of a mean step's time, such as a category, in both runs. */
struct change {
    bool is_measured[SIDES];
    struct estimate ns[SIDES];
    struct estimate difference_ns; /* set only if both runs measured it */
    /* The difference exceeds the noise, and is large enough to matter. */
    bool has_changed;
};

/* The change in the time of one function or resource. */
struct named_change {
    const char *name;            /* the stable name, which is the same in both runs */
    const char *examples[SIDES]; /* a full name from each run; NULL if it took no time there */
    bool has_many[SIDES];        /* several full names have this stable name */
    struct change change;
};

enum name_kind {
    NAMED_FUNCTIONS,
    NAMED_RESOURCES,
    NAME_KINDS
};

enum change_verdict {
    CHANGE_SAME,
    CHANGE_FASTER,
    CHANGE_SLOWER,
    CHANGE_UNSURE, /* too few steps for a confidence interval */
    CHANGE_HANG,
};

/* Each run has only one start-up, so this change has no confidence interval. */
struct startup_change {
    bool has_changed;   /* the change is large enough to report */
    char *function;     /* the function that contributed most; NULL if none stands out */
    double function_ns; /* how much that function's time grew; negative if it shrank */
};

/* If the number of workers or CPUs changed: what BEFORE's replay says that this should gain. */
struct expected_change {
    bool has_changed;
    struct what_if change;
    struct prediction prediction;
};

struct comparison {
    struct compared_run runs[SIDES];
    enum change_verdict verdict;
    struct change step;     /* the whole step, with the gap before it */
    struct estimate growth; /* the step's relative change: after / before - 1 */
    struct change categories[CATEGORY_COUNT];
    struct change activities[ACTIVITIES]; /* the same time, divided another way */
    struct change between_steps;
    struct startup_change startup;
    struct expected_change expected;
    /* The category that contributed most to the step's change, or CATEGORY_COUNT. */
    enum category cause;
    /*
     * Both runs have data, and neither has thread or GPU data that the other lacks. If false,
     * categories, activities and names are not comparable.
     */
    bool has_same_data_sources;
    /* The functions and the resources that changed, the largest change first. */
    VECTOR(struct named_change) names[NAME_KINDS];
    VECTOR(char *) warnings;
    struct string_pool strings;
};

/*
 * `comparison` must be zeroed, except for the fields `name` and `set` of each run. Call
 * comparison_deinit afterwards, even if this function fails.
 */
MUST_CHECK struct error *comparison_make(struct comparison *comparison);
void comparison_deinit(struct comparison *comparison);

static inline bool is_in_both(const struct change *change)
{
    return change->is_measured[BEFORE] && change->is_measured[AFTER];
}

/* How many times as fast AFTER's steps are. Both runs must have steps. */
static inline double comparison_speedup(const struct comparison *comparison)
{
    return comparison->step.ns[BEFORE].value / comparison->step.ns[AFTER].value;
}

static inline bool took_time(const struct change *change)
{
    return change->ns[BEFORE].value > 0 || change->ns[AFTER].value > 0;
}

/* Whether AFTER hangs, or is slower both by more than `percent` and by more than the noise. */
static inline bool comparison_exceeds(const struct comparison *comparison, double percent)
{
    return comparison->verdict == CHANGE_HANG || (comparison->verdict == CHANGE_SLOWER &&
                                                  100 * comparison->step.difference_ns.value >
                                                      percent * comparison->step.ns[BEFORE].value);
}

/*
 * `percent` is the largest slowdown allowed. If it was not exceeded, but the data is too poor to be
 * sure of that, returns a phrase that says what data the check needs. Otherwise returns NULL.
 */
static inline const char *comparison_inconclusive_reason(const struct comparison *comparison,
                                                         double percent)
{
    if (comparison_exceeds(comparison, percent))
        return NULL;
    /* An incomplete run may lack the slow steps, the slow rank, or the stall that ended the job. */
    if (!comparison->runs[BEFORE].is_complete || !comparison->runs[AFTER].is_complete)
        return "both runs to be complete, and one was cut short, is damaged or lacks a capture "
               "(record it again)";
    if (comparison->verdict == CHANGE_UNSURE)
        return "two steps after the first in each run (record more)";
    return NULL;
}
