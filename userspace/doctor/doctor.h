// SPDX-License-Identifier: BSD-2-Clause
/* Says what can be recorded here, and how to get the rest. See docs/reference/doctor.md. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "doctor/core/checks.h"

/*
 * Makes every check, and sheds on the way any privilege that the invoking user lacks. The timeout
 * is for each of Python, the driver and libcupti.
 */
void doctor_run_checks(struct checks *checks, uint64_t timeout_ns);

/* `logdir` is NULL if the checks are of the machine. */
struct logdir;
void doctor_write_text(const struct checks *checks, const struct logdir *logdir, FILE *out);
void doctor_write_json(const struct checks *checks, const struct logdir *logdir, FILE *out);
