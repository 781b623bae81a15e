// SPDX-License-Identifier: BSD-2-Clause
/* Puts uprobes on PyTorch and TensorFlow when the job loads them, and watches what they cost. */
#pragma once

#include "capture/writer.h"
#include "collect/probes.h"

struct framework_marks;

struct framework_marks *framework_marks_create(struct probes *probes,
                                               struct capture_writer *writer);
void framework_marks_destroy(struct framework_marks *marks);

bool is_framework_library(const char *path);

/* Marks the frameworks that `pid` has mapped. What goes wrong becomes a notice in the capture. */
void framework_marks_inspect(struct framework_marks *marks, uint32_t pid);

/* Call every second. Removes marks that cost too much, and returns the cost of all so far. */
uint64_t framework_marks_review(struct framework_marks *marks);

bool framework_marks_are_attached(const struct framework_marks *marks);
bool framework_marks_has_jax(const struct framework_marks *marks);
