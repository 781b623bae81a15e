// SPDX-License-Identifier: BSD-2-Clause
/* The rows of threads and CPUs: states, syscalls, ranges and stacks. */
#pragma once

#include "export/timeline/timeline.h"

/* Callbacks for struct observer. The context is the timeline. */
void timeline_add_interval(void *context, const struct thread *thread,
                           const struct interval *interval);
void timeline_add_syscall(void *context, const struct thread *thread, const struct record *record);
void timeline_add_mark(void *context, const struct thread *thread, const struct record *record);
void timeline_add_span(void *context, const struct span *span);
void timeline_add_stack(void *context, const struct thread *thread, const struct record *record);
