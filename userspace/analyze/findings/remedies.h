// SPDX-License-Identifier: BSD-2-Clause
/* Chooses the advice for a finding, from its evidence and from the rest of the run. */
#pragma once

#include "analyze/findings/findings.h"
#include "model/model.h"

/* Cumulative CPU times at one tick of the recording. */
struct cpu_load {
    uint64_t time_ns;
    uint64_t host_idle_ns;
    uint64_t job_running_ns;
};

typedef VECTOR(struct cpu_load) cpu_load_list;

/* Fills in the finding's remedies, advice and best_speedup. */
void find_remedies(const struct model *model, const cpu_load_list *loads, struct finding *finding);
