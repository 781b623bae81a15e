// SPDX-License-Identifier: BSD-2-Clause
/* Attaches uprobes to the frameworks, CUDA and the step function, and limits their overhead. */
#pragma once

#include "collect/ipc/broker_client.h"
#include "collect/stacks/modules.h"

struct framework_marks;

/*
 * Set `marks_cuda` only for a job without CUPTI, because CUPTI gives better data. With
 * `avoids_debuggers`, all uprobes are detached once a process is found under a debugger.
 */
struct framework_marks *framework_marks_create(bool marks_cuda, bool avoids_debuggers,
                                               struct capture_writer *writer);
void framework_marks_destroy(struct framework_marks *marks);

/* Whether the file belongs to a framework or to CUDA, so that its process should be inspected. */
bool is_framework_file(const char *path);

/*
 * Attaches uprobes to the libraries that `pid` has mapped. Failures become notices in the capture.
 */
void framework_marks_inspect(struct framework_marks *marks, uint32_t pid);

/*
 * Attaches a uprobe to each function called `name` in the file, unless that has already been done.
 * Returns false if the file has no such function, or if the file is skipped, for example because
 * the process is under a debugger.
 */
bool framework_marks_attach_step_function(struct framework_marks *marks,
                                          const struct elf_file *file,
                                          const struct code_location *location, const char *name);
bool framework_marks_has_step_function(const struct framework_marks *marks);

/*
 * Adds a process that may hit the uprobes. Each process raises the limit on the uprobes' CPU time.
 */
void framework_marks_add_process(struct framework_marks *marks, uint32_t pid);

/*
 * Call every second. Detaches uprobes that cost too much, and returns the total cost so far in ns.
 */
uint64_t framework_marks_limit_overhead(struct framework_marks *marks,
                                        const uint64_t sums[PROBE_SUMS]);

/* Detaches the uprobes from libraries that are not in `modules`, so the files can be deleted. */
void framework_marks_detach_unmapped(struct framework_marks *marks,
                                     const struct module_table *modules);

bool framework_marks_has_jax(const struct framework_marks *marks);
