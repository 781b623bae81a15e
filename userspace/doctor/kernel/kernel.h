// SPDX-License-Identifier: BSD-2-Clause
/* The checks of whether the probes can run on this kernel, from this process's namespaces. */
#pragma once

#include "doctor/kernel/host.h"

void check_kernel(struct checks *checks, const struct host *host);
