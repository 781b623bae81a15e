// SPDX-License-Identifier: BSD-2-Clause
/* A loop that uses a GPU, with no timeline of it: the GPU may hide a wait, or be idle unseen. */
#pragma once

#include "analyze/loop_summary.h"
#include "model/model.h"

/* Whether the host's side alone cannot bear out the loop's verdict. */
bool is_in_doubt_without_gpu(const struct model *model, const struct loop_summary *loop);

/* A sentence that says why. */
char *describe_unseen_gpu(const struct model *model, const struct loop_summary *loop);
