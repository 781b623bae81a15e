// SPDX-License-Identifier: BSD-2-Clause
/* The rows of the operators in another profiler's file. */
#pragma once

#include "export/timeline/timeline.h"

/* A callback for struct observer. The context is the timeline. */
void timeline_add_host_op(void *context, const struct thread *thread, const struct record *record);
