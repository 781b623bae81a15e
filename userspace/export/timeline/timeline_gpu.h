// SPDX-License-Identifier: BSD-2-Clause
/* The planes of GPUs, and the rows of the CUDA calls that launch their work. */
#pragma once

#include "export/timeline/timeline.h"

void timeline_add_gpu_planes(struct timeline *timeline);
void timeline_add_gpu_call(void *context, const struct gpu_call *call,
                           const struct gpu_call_record *record);
void timeline_add_gpu_op(void *context, const struct gpu_op *op);
void timeline_free_kernel_names(struct timeline *timeline);
