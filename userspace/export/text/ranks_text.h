// SPDX-License-Identifier: BSD-2-Clause
/* A distributed job on the first screen: the verdict, then its ranks side by side. */
#pragma once

#include <stdio.h>

#include "export/text/loop_text.h"

/* Only for a job of several ranks. */
void print_job(FILE *out, const struct rank_job *job, bool has_hung);

/* The one whose steps say most: as a rule the straggler. */
const struct rank_loop *rank_to_show(const struct rank_job *job);

/* In full. `summary` is that of the loop's capture. */
void print_rank(FILE *out, const struct rank_loop *loop, const struct summary *summary,
                enum text_detail detail);

static inline bool is_among_ranks(const struct rank_loop *loop)
{
    return loop && loop->job && loop->job->ranks.count > 1;
}
