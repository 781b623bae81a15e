// SPDX-License-Identifier: BSD-2-Clause
/* Whether this process is one of many tasks that a launcher, such as srun, has started together. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct launch {
    uint64_t id; /* the same for all its tasks, on any host; a later launch may have it too */
    uint32_t task;
    uint32_t tasks;
};

/* False unless the environment numbers the task and tells the launch from others. */
bool launch_from_environment(struct launch *launch);
