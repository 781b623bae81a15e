// SPDX-License-Identifier: BSD-2-Clause
/* Classifies the names that profilers give to CUDA's functions, copies and kinds of memory. */
#pragma once

#include "formats/vocabulary.h"
#include "import/event.h"

/* Classifies a CUDA or HIP function by its name. */
enum event_kind cuda_call_kind(const char *name);

/* Parses the direction in a copy's name. PyTorch writes HtoD, and XLA H2D or HToD. */
enum gpu_op_kind copy_kind(const char *name);

/* Parses the word at the start of `text`, such as "pinned". */
enum memory_kind memory_kind(const char *text);
