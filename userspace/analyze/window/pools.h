// SPDX-License-Identifier: BSD-2-Clause
/* The thread pools of numerical libraries, whose threads spin while they wait for each other. */
#pragma once

#include "analyze/stacks/stacks.h"

/* The variable that limits the pool that a CPU sample finds spinning, or NULL. Takes NULLs. */
const char *spinning_pool(const struct stack *native, const char *syscall);
