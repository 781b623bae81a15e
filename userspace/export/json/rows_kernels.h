// SPDX-License-Identifier: BSD-2-Clause
/* Kernels summed by process, device and name: a row for each launch would dwarf all the others. */
#pragma once

#include "analyze/summary/summary.h"

struct kernel_sum {
    uint32_t pid;
    uint32_t device;
    const char *name; /* demangled; NULL if it had none */
    uint64_t first_start_ns;
    uint64_t count;
    uint64_t total_ns;
    uint64_t shortest_ns;
    uint64_t longest_ns;
};

typedef void kernel_sum_sink(void *context, const struct kernel_sum *sum);

/* If the summary picks steps, only of the kernels that those launched. Reads the capture again. */
MUST_CHECK struct error *sum_kernels(const struct summary *summary, struct capture_reader *reader,
                                     kernel_sum_sink *sink, void *context);
