// SPDX-License-Identifier: BSD-2-Clause
/*
 * The GPU's label on each segment. What the host did counts only where the GPU had nothing to do,
 * and its plain compute there is put down to launching, or to a call that kept it from getting
 * ahead. docs/reference/causes.md has the rules.
 */
#pragma once

#include "analyze/attribute/critical_path.h"
#include "analyze/attribute/gpu_phases.h"

/* Time for which a call held the host while the GPU worked, and so kept it from queueing more. */
struct sync_debt {
    struct segment segment; /* its period is of the call */
    uint64_t left_ns;
};

struct sync_debts {
    VECTOR(struct sync_debt) all; /* the latest last */
};

/* As follow_critical_path, but each long idle gap is followed apart, through the next launch. */
void follow_gaps(const struct path_context *context, const struct gpu_phases *phases,
                 segment_list *segments);

/* Appends the host's segments, cut at each change of phase, with their GPU labels and parts. */
void label_gpu(struct thread_window *window, const struct gpu_phases *phases,
               struct sync_debts *debts, struct step_gpu *gpu, const struct segment *hosts,
               size_t count, segment_list *segments);

void sync_debts_forget_before(struct sync_debts *debts, uint64_t time_ns);
