// SPDX-License-Identifier: BSD-2-Clause
/* The diagnosis: who, on what, at which line and in which steps. */
#pragma once

#include "analyze/findings/findings.h"

#define EVIDENCE_MAX_CHARACTERS 1000

/* The first line is a sentence that names the thread and the resource. */
void gather_evidence(struct finding *finding);
