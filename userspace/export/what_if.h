// SPDX-License-Identifier: BSD-2-Clause
/* Writes the answer of `stallplane what-if`, as text or as JSON. */
#pragma once

#include <stdio.h>

#include "analyze/ranks/ranks.h"
#include "analyze/replay/replay.h"

#define WHAT_IF_FORMAT 1 /* the version in the JSON's `format` field */

struct what_if_answer {
    const struct rank_loop *loop; /* the loop that was replayed */
    size_t steps;                 /* its counted steps */
    const struct what_if *change;
    const struct replay_check *check;
    struct prediction prediction;
};

void what_if_write_text(const struct what_if_answer *answer, FILE *out);

/* Follows formats/what-if.schema.json. */
void what_if_write_json(const struct what_if_answer *answer, FILE *out);
