// SPDX-License-Identifier: BSD-2-Clause
/*
 * Detects whether a launcher, such as srun or torchrun, started this process as one of many tasks.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct launch {
    uint64_t id;    /* the same in every task, on any host; a later launch may reuse it */
    uint32_t task;  /* this process's number, from 0 */
    uint32_t tasks; /* how many tasks the launch has */
};

/*
 * Returns false unless the environment identifies a launch of two or more tasks, and gives this
 * task's number.
 */
bool launch_from_environment(struct launch *launch);
