// SPDX-License-Identifier: BSD-2-Clause
/* Checks what can be recorded here, and how to enable the rest. See docs/reference/doctor.md. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "doctor/core/checks.h"

/*
 * Runs every check of the machine. Partway through, it permanently drops any privilege that the
 * invoking user lacks. The timeout applies separately to Python, the driver and libcupti.
 */
void doctor_run_checks(struct checks *checks, uint64_t timeout_ns);

/* `logdir` is NULL for the checks of the machine. */
struct logdir;
void doctor_write_text(const struct checks *checks, const struct logdir *logdir, FILE *out);
void doctor_write_json(const struct checks *checks, const struct logdir *logdir, FILE *out);
