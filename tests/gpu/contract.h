// SPDX-License-Identifier: BSD-2-Clause
/* What the runner, the workload and the tap agree on. A job answers in lines of "KEY VALUE". */
#pragma once

#define CUDART_VARIABLE "GPU_CHECKS_CUDART"
#define CUPTI_VARIABLE "GPU_CHECKS_CUPTI"     /* the library behind the tap */
#define FIXTURE_VARIABLE "GPU_CHECKS_FIXTURE" /* the file that the tap appends to */

#define STATUS_NO_GPU 77

#define KERNEL_NAME "spin"
#define KERNEL_GRID 2
#define KERNEL_BLOCK 32
#define KNOWN_KERNEL_NS 200000
