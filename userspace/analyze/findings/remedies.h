// SPDX-License-Identifier: BSD-2-Clause
/* What to try against a finding, given what else the run shows. */
#pragma once

#include "analyze/findings/findings.h"
#include "model/model.h"

/* Running totals of CPU time, at a tick. */
struct cpu_load {
    uint64_t time_ns;
    uint64_t host_idle_ns;
    uint64_t job_running_ns;
};

typedef VECTOR(struct cpu_load) cpu_load_list;

/* Fills in the finding's remedies and advice. */
void find_remedies(const struct model *model, const cpu_load_list *loads, struct finding *finding);
