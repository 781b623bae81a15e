// SPDX-License-Identifier: BSD-2-Clause
/* The check of whether a seccomp filter blocks the collector's syscalls. */
#pragma once

#include "doctor/kernel/host.h"

void check_seccomp(struct check *check, const struct host *host);

/* Whether a filter refuses perf_event_open. */
bool seccomp_refuses_perf_events(void);
