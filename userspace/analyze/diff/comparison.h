// SPDX-License-Identifier: BSD-2-Clause
/* What changed from one run to another, a step for a step. docs/reference/diff.md has the rules. */
#pragma once

#include "analyze/diff/compared_run.h"
#include "analyze/diff/statistics.h"

/* Time in a mean step. */
struct change {
    bool is_measured[SIDES];
    struct estimate ns[SIDES];
    struct estimate difference_ns; /* only if both were measured */
    bool has_changed;              /* beyond the noise, and by enough to matter */
};

/* A function or a resource. */
struct named_change {
    const char *name;            /* what it has in common in the two runs */
    const char *examples[SIDES]; /* its name in full there; NULL if it took no time */
    bool has_many[SIDES];        /* names in full */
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
    CHANGE_UNSURE, /* there is no interval */
    CHANGE_HANG,
};

/* A run has one start-up, so there is no telling its noise. */
struct startup_change {
    bool has_changed; /* by enough to mention */
    char *function;   /* the one that did most to that; NULL if none did much */
    double function_ns;
};

struct comparison {
    struct compared_run runs[SIDES];
    enum change_verdict verdict;
    struct change step;     /* with the gap before it */
    struct estimate growth; /* of that, as a fraction */
    struct change categories[CATEGORY_COUNT];
    struct change activities[ACTIVITIES]; /* the same time, divided another way */
    struct change between_steps;
    struct startup_change startup;
    enum category cause; /* the part that did most to the step's change; CATEGORY_COUNT if none can
                            be named */
    bool has_names;      /* the runs were seen alike enough for these to be compared */
    VECTOR(struct named_change) names[NAME_KINDS]; /* those that changed, the most first */
    VECTOR(char *) warnings;
    struct string_pool strings;
};

/* Start from a zeroed one, with each run's name and captures. Deinit even if this fails. */
MUST_CHECK struct error *comparison_make(struct comparison *comparison);
void comparison_deinit(struct comparison *comparison);

static inline bool is_in_both(const struct change *change)
{
    return change->is_measured[BEFORE] && change->is_measured[AFTER];
}

static inline bool took_time(const struct change *change)
{
    return change->ns[BEFORE].value > 0 || change->ns[AFTER].value > 0;
}

/* Whether AFTER hangs, or is slower by more than this, and by more than the noise. */
static inline bool comparison_exceeds(const struct comparison *comparison, double percent)
{
    return comparison->verdict == CHANGE_HANG || (comparison->verdict == CHANGE_SLOWER &&
                                                  100 * comparison->step.difference_ns.value >
                                                      percent * comparison->step.ns[BEFORE].value);
}

/* Why a limit that is not exceeded cannot be said to be kept either; NULL if it can. */
static inline const char *comparison_inconclusive_reason(const struct comparison *comparison,
                                                         double percent)
{
    if (comparison_exceeds(comparison, percent))
        return NULL;
    /* What is missing may be the slow steps, the slow rank, or the stall that ended the job. */
    if (!comparison->runs[BEFORE].is_complete || !comparison->runs[AFTER].is_complete)
        return "both runs to be complete, and one was cut short, is damaged or lacks a capture "
               "(record it again)";
    if (comparison->verdict == CHANGE_UNSURE)
        return "two steps after the first in each run (record more)";
    return NULL;
}
