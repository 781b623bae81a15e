// SPDX-License-Identifier: BSD-2-Clause
/* The records that a CUPTI release writes, among all the versions that its headers declare. */
#pragma once

#include "double.h"

/* Values of CUPTI_API_VERSION. */
#define CUDA_12_4 22
#define CUDA_12_6 24
#define CUDA_12_8 26
#define CUDA_12_9 27
#define CUDA_13_0 130000
#define CUDA_13_5 130500
#define SINCE(release) (CUPTI_API_VERSION >= CUDA_##release)

#if SINCE(13_5)
typedef CUpti_ActivityKernel13 kernel_record;
#elif SINCE(13_0)
typedef CUpti_ActivityKernel10 kernel_record;
#elif SINCE(12_4)
typedef CUpti_ActivityKernel9 kernel_record;
#else
typedef CUpti_ActivityKernel8 kernel_record;
#endif

#if SINCE(13_5)
typedef CUpti_ActivityMemcpy7 copy_record;
#elif SINCE(12_8)
typedef CUpti_ActivityMemcpy6 copy_record;
#else
typedef CUpti_ActivityMemcpy5 copy_record;
#endif

#if SINCE(13_5)
typedef CUpti_ActivityMemcpyPtoP5 peer_copy_record;
typedef CUpti_ActivityMemset5 memset_record;
typedef CUpti_ActivityDevice6 device_record;
#else
typedef CUpti_ActivityMemcpyPtoP4 peer_copy_record;
typedef CUpti_ActivityMemset4 memset_record;
#if SINCE(12_4)
typedef CUpti_ActivityDevice5 device_record;
#else
typedef CUpti_ActivityDevice4 device_record;
#endif
#endif

#if SINCE(12_6)
typedef CUpti_ActivityMemory4 memory_record;
#else
typedef CUpti_ActivityMemory3 memory_record;
#endif

#if SINCE(12_4)
typedef CUpti_ActivityOverhead3 overhead_record;
typedef CUpti_ActivityGraphTrace2 graph_record;
#else
typedef CUpti_ActivityOverhead overhead_record;
typedef CUpti_ActivityGraphTrace graph_record;
#endif

/* Simulates a future release, which adds fields at the end of every record. */
#ifndef FUTURE_BYTES
#define FUTURE_BYTES 0
#endif
