// SPDX-License-Identifier: BSD-2-Clause
/* The check of NVIDIA's driver, which is only ever loaded in a child process. */
#pragma once

#include <stdint.h>

#include "doctor/core/container.h"

/* What the user loses if GPU tracing cannot work. */
#define LOST_GPU "GPU kernels, copies and idle time"

/* Returns the driver's version if it works, and 0 otherwise. */
int check_driver(struct check *check, enum container container, uint64_t timeout_ns);
