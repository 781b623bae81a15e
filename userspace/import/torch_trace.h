// SPDX-License-Identifier: BSD-2-Clause
/* Reads the Chrome trace that torch.profiler writes through Kineto, from PyTorch 1.9 on. */
#pragma once

#include "import/input/input_file.h"
#include "import/profile.h"

MUST_CHECK struct error *torch_trace_read(struct profile *profile, struct input_file *input);
