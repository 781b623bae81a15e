// SPDX-License-Identifier: BSD-2-Clause
/* The event file by which TensorBoard, and XProf before 2.19.5, recognise a run's directory. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "base/error.h"

void event_file_put(FILE *out, double wall_time_s);

/* Writes one into `logdir`, unless it has an event file already. */
MUST_CHECK struct error *event_file_ensure(const char *logdir, const char *host,
                                           uint64_t realtime_ns);
