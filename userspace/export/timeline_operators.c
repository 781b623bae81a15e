// SPDX-License-Identifier: BSD-2-Clause
/* The rows of operators that were imported from another profiler's file. */
#include "export/timeline.h"

void timeline_add_host_op(void *context, const struct thread *thread, const struct record *record)
{
    struct period period = {excess(record->time_ns, record->host_op.duration_ns), record->time_ns};

    if (timeline_shows(context, period))
        row_add_event(timeline_thread_row(context, thread, ROW_OPERATORS), period, "operator",
                      record->host_op.name);
}
