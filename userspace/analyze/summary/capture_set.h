// SPDX-License-Identifier: BSD-2-Clause
/*
 * Many captures, analysed together. Only one is ever in memory: a first reading of each keeps what
 * the join needs, and whoever wants more has it read again.
 */
#pragma once

#include "analyze/summary/summary.h"

struct set_capture {
    char *path;
    struct capture_reader *reader; /* kept open, so that a growing capture reads the same twice */
    const char *host;              /* never NULL */
    struct period period;
    uint64_t realtime_ns;
    size_t loops;
    bool is_imported;
    const char *hang_cause; /* of its longest; may be NULL */
};

struct capture_set {
    const struct step_numbers *wanted; /* as in summary_options */
    bool spools_steps;                 /* in the summaries that capture_set_summarise makes */
    VECTOR(struct set_capture) captures;
    struct rank_set ranks;
    VECTOR(char *) unread; /* why, for each capture that could not be opened */
    VECTOR(char *) warnings;
    struct recording sums; /* only its losses */
    bool is_complete;
    bool has_gpu;
    bool uses_gpu;
    bool losses_matter;
    char *no_gpu_reason; /* the first capture's */
    struct string_pool hosts;
};

/* Start from a zeroed set. One capture that cannot be opened is a warning, and all an error. */
void capture_set_add(struct capture_set *set, const char *path);
MUST_CHECK struct error *capture_set_analyse(struct capture_set *set);
void capture_set_deinit(struct capture_set *set);
#define AUTO_CAPTURE_SET CLEANUP(capture_set_deinit)

/* One capture in full, with what the join made of it. Deinit even if this fails. */
MUST_CHECK struct error *capture_set_summarise(const struct capture_set *set, size_t capture,
                                               struct summary *summary);
