// SPDX-License-Identifier: BSD-2-Clause
/* The checks of the three sysctls that can limit a collector even though its probes load. */
#pragma once

#include "doctor/kernel/host.h"

void check_perf_settings(struct checks *checks, const struct host *host);
