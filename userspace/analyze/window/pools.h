// SPDX-License-Identifier: BSD-2-Clause
/* The thread pools of numerical libraries, whose threads spin while they wait for each other. */
#pragma once

#include "analyze/stacks/stacks.h"

#define OPENMP_VARIABLE "OMP_NUM_THREADS"

/*
 * If a CPU sample shows a pool's thread spinning, returns the environment variable that limits the
 * pool's size. Otherwise NULL. Both arguments may be NULL.
 */
const char *spinning_pool(const struct stack *native, const char *syscall);
