// SPDX-License-Identifier: BSD-2-Clause
/*
 * Why a GPU was idle. What the host did counts only where the GPU had nothing to do, and its plain
 * compute there is laid to launching, or to a call that kept it from getting ahead.
 * docs/causes.md has the rules.
 */
#pragma once

#include "analyze/attribute/critical_path.h"
#include "analyze/attribute/gpu_phases.h"

/* Time for which a call held the host while the GPU worked: the lead that the call cost it. */
struct sync_debt {
    struct segment blame; /* its period is of the call */
    uint64_t left_ns;
};

struct sync_debts {
    VECTOR(struct sync_debt) all; /* the latest last */
};

/* As follow_critical_path, but each long gap is followed apart, through the next launch. */
void follow_gaps(const struct path_context *setting, const struct gpu_phases *phases,
                 struct step_detail *detail);

/* Cuts the step's segments at each change of phase, and gives each piece its part. */
void judge_gaps(const struct path_context *setting, struct stack_table *stacks,
                const struct gpu_phases *phases, struct sync_debts *debts, struct step *step,
                struct step_detail *detail);
