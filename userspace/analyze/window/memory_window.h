// SPDX-License-Identifier: BSD-2-Clause
/* Recent readings of each process's memory, which give each step its memory figures. */
#pragma once

#include "analyze/core/step.h"
#include "model/host_memory.h"

struct memory_window {
    struct memory_past *pasts; /* one for each process that a step not yet accounted for may need */
};

void memory_window_deinit(struct memory_window *window);

void memory_window_add(struct memory_window *window, const struct memory_process *process,
                       const struct memory_reading *reading);
void memory_window_forget_before(struct memory_window *window, uint64_t time_ns);

struct step_memory memory_of_step(const struct memory_window *window, uint32_t pid,
                                  struct period step);
