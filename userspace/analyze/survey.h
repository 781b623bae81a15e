// SPDX-License-Identifier: BSD-2-Clause
/*
 * Many captures, analysed together. Only one is ever in memory: a first reading of each keeps what
 * the join needs, and whoever wants more has it read again.
 */
#pragma once

#include "analyze/summary.h"

struct surveyed {
    char *path;
    struct capture_reader *reader; /* kept open, so that a growing capture reads the same twice */
    const char *host;              /* never NULL */
    struct period period;
    uint64_t realtime_ns;
    size_t loops;
    bool is_imported;
    const char *hang_cause; /* of its longest; may be NULL */
};

struct survey {
    const struct step_numbers *wanted; /* borrowed; NULL as for summary_init */
    VECTOR(struct surveyed) captures;
    struct rank_set ranks;
    VECTOR(char *) unread; /* why, for each capture that could not be opened */
    VECTOR(char *) warnings;
    struct recording sums; /* only its losses */
    bool is_complete;
    bool has_gpu;
    char *no_gpu_reason; /* the first capture's */
    struct string_pool hosts;
};

/* Start from a zeroed survey. One capture that cannot be opened is a warning, and all an error. */
void survey_add(struct survey *survey, const char *path);
MUST_CHECK struct error *survey_analyse(struct survey *survey);
void survey_deinit(struct survey *survey);
#define AUTO_SURVEY CLEANUP(survey_deinit)

/* One capture in full, with what the join made of it. Deinit even if this fails. */
MUST_CHECK struct error *survey_summarise(const struct survey *survey, size_t capture,
                                          struct summary *summary);
