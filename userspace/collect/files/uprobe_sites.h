// SPDX-License-Identifier: BSD-2-Clause
/* Finds the file offsets for the uprobes on a framework, on CUDA or on the step function. */
#pragma once

#include "formats/probe_events.h"
#include "symbols/elf_file.h"

#define MAX_STEP_FUNCTIONS 8
#define MAX_UPROBE_SITES 32

enum framework {
    TORCH,
    TENSORFLOW,
    JAX,
    CUDA,
    FRAMEWORKS,
    NO_FRAMEWORK = FRAMEWORKS, /* selects the step function instead */
};

/*
 * A start probe is useless without its end probe, so uprobes are attached and detached in groups.
 */
enum uprobe_group {
    TORCH_RANGES,
    TORCH_BACKWARD,
    TORCH_ITERATORS,
    TF_ITERATORS,
    TF_FETCHES,
    JAX_CALLS,
    CUDA_WAITS,
    STEP_FUNCTION,
    GROUPS,
};

struct uprobe_site {
    uint32_t uprobe; /* enum uprobe_id */
    uint32_t group;  /* enum uprobe_group */
    uint64_t offset; /* in the file */
    uint64_t cookie; /* for a CUDA wait, the argument for cuda_wait_name */
    uint64_t hit_ns; /* the estimated cost of one hit */
};

struct uprobe_sites {
    uint32_t missing_groups; /* bit N is set if the file lacks a function that group N needs */
    uint32_t count;
    struct uprobe_site each[MAX_UPROBE_SITES]; /* in the order in which to attach them */
};

/*
 * `sites` must be zeroed. For a step function, this finds up to MAX_STEP_FUNCTIONS + 1 sites, so
 * that the caller can tell when there are too many.
 */
void uprobe_sites_find(const struct elf_file *file, enum framework framework,
                       const char *step_function, struct uprobe_sites *sites);

/* Returns the name of the CUDA call whose uprobe has the cookie `function`, or NULL. */
const char *cuda_wait_name(uint32_t function);
