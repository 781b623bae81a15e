// SPDX-License-Identifier: BSD-2-Clause
/* The checks of what GPU tracing needs: libstallplane, the driver and CUPTI. */
#pragma once

#include "doctor/core/container.h"
#include "doctor/python/interpreter.h"

void check_gpu(struct checks *checks, enum container container, const struct interpreter *python,
               uint64_t timeout_ns);
