// SPDX-License-Identifier: BSD-2-Clause
/*
 * Detects whether a launcher, such as srun or torchrun, started this process as one of many tasks.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct launch {
    uint64_t id;    /* shared by all its tasks, on any host; a later launch may reuse it */
    uint32_t task;  /* this process's number, from 0 */
    uint32_t tasks; /* how many there are */
};

/* Returns false unless the environment gives the task's number and identifies the launch. */
bool launch_from_environment(struct launch *launch);
