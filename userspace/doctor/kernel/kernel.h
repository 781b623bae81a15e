// SPDX-License-Identifier: BSD-2-Clause
/* The checks of whether this kernel, as this process sees it, runs the probes. */
#pragma once

#include "doctor/kernel/host.h"

void check_kernel(struct checks *checks, const struct host *host);
