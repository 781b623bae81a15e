// SPDX-License-Identifier: BSD-2-Clause
/*
 * perf's records of one thread's context switches. Many kernels and containers refuse them. Where
 * they are allowed, they say exactly when each wait began and ended.
 */
#pragma once

#include "collect/sampler/cycle_builder.h"

/* A zeroed log is closed. */
struct switch_log {
    struct perf_event_mmap_page *ring;
};

/* Returns 0 or an errno. */
int switch_log_open(struct switch_log *log, uint32_t tid);
void switch_log_close(struct switch_log *log);

/* Adds to the builder's hints each period in which the thread was off its CPU after blocking. */
void switch_log_drain(struct switch_log *log, struct cycle_builder *cycles);
