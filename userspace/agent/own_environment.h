// SPDX-License-Identifier: BSD-2-Clause
/*
 * During a recording that stallplane_start began, environment variables direct CUDA, NVTX and child
 * programs to the recording, as under `stallplane record`. A variable that is already set is left
 * alone.
 */
#pragma once

#include <stdbool.h>

/* Sets the variables. Returns the path of another tool that CUDA will inject instead, or NULL. */
const char *own_environment_set(const char *agent_address, int reader_pid, bool wants_gpu);
void own_environment_clear(void);
