// SPDX-License-Identifier: BSD-2-Clause
/* A distributed job in the text report: the verdict, then a table of its ranks. */
#pragma once

#include <stdio.h>

#include "export/text/loop_text.h"

/* The job must have several ranks. If `has_hung` is true, a verdict of OK is not printed. */
void print_job(FILE *out, const struct rank_job *job, bool has_hung);

/* Returns the rank whose steps best explain the verdict, which is usually the straggler. */
const struct rank_loop *rank_to_show(const struct rank_job *job);

/* Prints the rank's loop with print_loop. `summary` must be that of the loop's capture. */
void print_rank(FILE *out, const struct rank_loop *loop, const struct summary *summary,
                enum text_detail detail);

/* Whether the loop belongs to a job that has several ranks. */
static inline bool is_among_ranks(const struct rank_loop *loop)
{
    return loop && loop->job && loop->job->ranks.count > 1;
}
