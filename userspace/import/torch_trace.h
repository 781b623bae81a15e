// SPDX-License-Identifier: BSD-2-Clause
/* Reads the Chrome trace that torch.profiler writes through Kineto, from PyTorch 1.9 on. */
#pragma once

#include "import/profile.h"
#include "import/source.h"

MUST_CHECK struct error *torch_trace_read(struct profile *profile, struct source *source);
