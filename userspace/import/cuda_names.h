// SPDX-License-Identifier: BSD-2-Clause
/* What the profilers call CUDA's functions, copies and kinds of memory. */
#pragma once

#include "formats/vocabulary.h"
#include "import/event.h"

/* By the name of a function of CUDA's or HIP's. */
enum event_kind cuda_call_kind(const char *name);

/* By the direction in a copy's name, which is HtoD to Kineto, and H2D or HToD to XLA. */
enum gpu_op_kind copy_kind(const char *name);

/* By the word that `text` begins with. */
enum memory_kind memory_kind(const char *text);
