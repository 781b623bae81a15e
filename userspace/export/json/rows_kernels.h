// SPDX-License-Identifier: BSD-2-Clause
/* Sums GPU kernels by process, device and name. One row for each launch would be far too many. */
#pragma once

#include "analyze/summary/summary.h"

struct kernel_sum {
    uint32_t pid;
    uint32_t device;
    const char *name; /* demangled; NULL for an unnamed kernel */
    uint64_t first_start_ns;
    uint64_t count;
    uint64_t total_ns;
    uint64_t shortest_ns;
    uint64_t longest_ns;
};

typedef void kernel_sum_sink(void *context, const struct kernel_sum *sum);

/*
 * Reads the capture again, and passes each sum to `sink`. If the summary is limited to some steps,
 * counts only the kernels that those steps launched.
 */
MUST_CHECK struct error *sum_kernels(const struct summary *summary, struct capture_reader *reader,
                                     kernel_sum_sink *sink, void *context);
