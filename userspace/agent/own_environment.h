// SPDX-License-Identifier: BSD-2-Clause
/*
 * While our own recording runs, the environment leads CUDA, NVTX and the programs that we start to
 * it, as that of `stallplane record` does. A variable that is set already is left alone.
 */
#pragma once

#include <stdbool.h>

/* Returns the other tool that CUDA will inject instead of us, or NULL. */
const char *own_environment_set(const char *agent_address, bool wants_gpu);
void own_environment_clear(void);
