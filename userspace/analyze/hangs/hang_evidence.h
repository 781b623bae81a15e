// SPDX-License-Identifier: BSD-2-Clause
/* Puts a hang into words. */
#pragma once

#include "analyze/hangs/hangs.h"

void gather_hang_evidence(const struct summary *summary, struct hang *hang);

/* "python (pid 7) waits for a lock (4.0 s so far)". Returns a new string. */
char *describe_hang(const struct hang *hang);
