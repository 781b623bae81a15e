// SPDX-License-Identifier: BSD-2-Clause
/* TensorBoard, and XProf before 2.19.5, recognise a run's directory by an event file in it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/error.h"

/* Writes the contents of an event file to `out`. */
void event_file_put(FILE *out, double wall_time_s);

/* An empty file does not count, because TensorBoard skips it. */
bool event_file_exists(const char *logdir);

/* Writes an event file into `logdir`, unless it already has one. */
MUST_CHECK struct error *event_file_ensure(const char *logdir, const char *host,
                                           uint64_t realtime_ns);
