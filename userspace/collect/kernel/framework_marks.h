// SPDX-License-Identifier: BSD-2-Clause
/* Puts uprobes on the frameworks, CUDA and the step function, and watches what they cost. */
#pragma once

#include "collect/ipc/broker_client.h"
#include "collect/stacks/modules.h"

struct framework_marks;

/* CUDA is marked only in a job that has no CUPTI to do better. */
struct framework_marks *framework_marks_create(bool marks_cuda, bool avoids_debuggers,
                                               struct capture_writer *writer);
void framework_marks_destroy(struct framework_marks *marks);

bool is_marked_library(const char *path);

/* Marks the libraries that `pid` has mapped. What goes wrong becomes a notice in the capture. */
void framework_marks_inspect(struct framework_marks *marks, uint32_t pid);

/* Puts a uprobe on each function of that name in the file, once. Returns whether it has any. */
bool framework_marks_attach_step_function(struct framework_marks *marks,
                                          const struct elf_file *file,
                                          const struct code_location *location, const char *name);
bool framework_marks_has_step_function(const struct framework_marks *marks);

/* Says that a process may call it, and so adds to the budget. */
void framework_marks_add_process(struct framework_marks *marks, uint32_t pid);

/* Call every second. Removes marks that cost too much, and returns the cost of all so far. */
uint64_t framework_marks_enforce_budget(struct framework_marks *marks,
                                        const uint64_t sums[PROBE_SUMS]);

/* Takes the marks off libraries that are not among the modules, so that they can be deleted. */
void framework_marks_detach_unmapped(struct framework_marks *marks,
                                     const struct module_table *modules);

bool framework_marks_has_jax(const struct framework_marks *marks);
