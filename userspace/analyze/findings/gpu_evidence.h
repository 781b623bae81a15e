// SPDX-License-Identifier: BSD-2-Clause
/* Evidence and remedies for the causes that involve a GPU. */
#pragma once

#include "analyze/findings/findings.h"
#include "model/model.h"

/*
 * Adds a finding's first lines of evidence. `who` names the threads. `call` is a CUDA call or a
 * framework's operator, or NULL.
 */
void add_gpu_cause_evidence(const struct model *model, struct finding *finding, const char *who,
                            const char *call);

/* Returns a static string if the evidence suggests a more specific remedy, or else NULL. */
const char *specific_gpu_remedy(const struct model *model, const struct finding *finding);

/*
 * For the cause `compile`: whether most of the time is spent in the CUDA driver, compiling or
 * loading kernels, rather than in the framework.
 */
bool is_compiling_in_driver(const struct finding *finding);
