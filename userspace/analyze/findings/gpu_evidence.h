// SPDX-License-Identifier: BSD-2-Clause
/* The evidence and the remedies that are particular to the causes on a GPU. */
#pragma once

#include "analyze/findings/findings.h"
#include "model/model.h"

/* The first lines of its evidence. `call` is a CUDA call or the framework's operator, or NULL. */
void add_gpu_cause_evidence(const struct model *model, struct finding *finding, const char *who,
                            const char *call);

/* Where the evidence is more particular than the cause; else NULL. */
const char *particular_gpu_remedy(const struct model *model, const struct finding *finding);

/* Of `compile`: whether it is the driver that compiles or loads kernels, and not the framework. */
bool is_drivers_compiling(const struct finding *finding);
