// SPDX-License-Identifier: BSD-2-Clause
/*
 * Several captures, analysed together. Only one analysis is in memory at a time: a first pass over
 * each capture keeps what the join needs, and capture_set_summarise reads a capture again when its
 * full summary is needed.
 */
#pragma once

#include "analyze/summary/summary.h"

struct set_capture {
    char *path;
    struct capture_reader *reader; /* kept open, so that both reads of a growing capture agree */
    const char *host;              /* never NULL */
    struct period period;
    uint64_t realtime_ns; /* as in struct start_record */
    size_t loops;
    bool is_imported;
    const char *hang_cause; /* the cause of its longest hang; may be NULL */
};

struct capture_set {
    const struct step_numbers *wanted; /* see struct summary_options */
    bool spools_steps;                 /* capture_set_summarise passes this on in summary_options */
    VECTOR(struct set_capture) captures;
    struct rank_set ranks;
    VECTOR(char *) unread; /* the error message of each capture that could not be opened */
    VECTOR(char *) warnings;
    struct recording sums; /* only `losses` is used, summed over the captures */
    bool is_complete;      /* every capture could be opened, and is complete */
    bool has_gpu;          /* some capture recorded GPU work */
    bool uses_gpu;         /* some capture's job used a GPU, recorded or not */
    bool losses_matter;    /* losses_matter (warnings.h) is true of some capture */
    char *no_gpu_reason;   /* from the first capture that has one */
    struct string_pool hosts;
};

/*
 * Start from a zeroed set. A capture that cannot be opened only causes a warning, but
 * capture_set_analyse fails if none could be opened.
 */
void capture_set_add(struct capture_set *set, const char *path);
MUST_CHECK struct error *capture_set_analyse(struct capture_set *set);
void capture_set_deinit(struct capture_set *set);
#define AUTO_CAPTURE_SET CLEANUP(capture_set_deinit)

/*
 * Summarises one capture, with the join's results applied. Deinit the summary even if this fails.
 */
MUST_CHECK struct error *capture_set_summarise(const struct capture_set *set, size_t capture,
                                               struct summary *summary);
