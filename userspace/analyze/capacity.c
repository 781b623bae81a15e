// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/capacity.h"

#include "analyze/core/step.h"
#include "base/units.h"

static uint64_t syscalls_of(const struct model *model, const struct record *record)
{
    const struct thread *thread = record->kind == RECORD_SYSCALL_SUM
                                      ? thread_find(&model->threads, record->syscall_sum.tid)
                                      : NULL;

    return thread ? thread->syscalls.count : 0;
}

void capacity_check(struct capture_reader *reader, const struct model *model,
                    const struct record *record)
{
    uint64_t file_bytes = capture_size_bytes(reader);
    const struct {
        const char *what;
        uint64_t count;
        uint64_t limit;
    } tables[] = {
        {"threads", model->threads.all.count, (1 << 17) + file_bytes / 8},
        {"processes on GPUs", model->gpu.processes.count, (1 << 12) + file_bytes / 64},
        {"kinds of syscall in one thread", syscalls_of(model, record), 1 << 10},
    };

    for (size_t i = 0; i < ARRAY_LENGTH(tables); i++)
        if (tables[i].count > tables[i].limit)
            capture_refuse(reader, format_count(tables[i].limit).text, tables[i].what);
}

bool capacity_take_step(struct capacity *capacity)
{
    uint64_t limit = (1 << 18) + capture_size_bytes(capacity->reader) / 2;

    /* The list of steps doubles as it grows, and a step has its inputs and stalls too. */
    capture_allow_memory(capacity->reader, 3 * sizeof(struct step));
    if (++capacity->steps > limit)
        capture_refuse(capacity->reader, format_count(limit).text, "steps");
    return capacity->steps <= limit;
}
