// SPDX-License-Identifier: BSD-2-Clause
/* Keeps each process's latest memory reading, to recognise repeats. */
#include "collect/sources/memory_log.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/os/liveness.h"

/* A repeat this soon after the previous record is dropped even with KEEP_REPEATS. */
#define REPEAT_SPACING_NS (2 * MILLISECOND)

/* A process's latest record. */
struct logged_process {
    uint32_t key; /* pid */
    uint64_t time_ns;
    uint64_t resident_bytes;
    uint64_t peak_bytes;
    UT_hash_handle hh;
};

void memory_log_deinit(struct memory_log *log)
{
    hash_destroy(log->processes, free);
}

void memory_log_add(struct memory_log *log, uint64_t time_ns, const struct memory_record *reading,
                    enum memory_repeats repeats)
{
    if (!reading->resident_bytes)
        return;
    struct logged_process *last = hash_ensure(log->processes, reading->pid);

    if (time_ns >= last->time_ns) {
        bool is_repeat = reading->resident_bytes == last->resident_bytes &&
                         reading->peak_bytes == last->peak_bytes && !reading->name;

        if (is_repeat && (repeats == DROP_REPEATS || time_ns - last->time_ns < REPEAT_SPACING_NS))
            return;
        last->time_ns = time_ns;
        last->resident_bytes = reading->resident_bytes;
        last->peak_bytes = reading->peak_bytes;
    }
    capture_add(log->writer,
                &(struct record){.kind = RECORD_MEMORY, .time_ns = time_ns, .memory = *reading});
}

void memory_log_end(struct memory_log *log, uint64_t time_ns, uint32_t pid)
{
    struct logged_process *process = hash_find(log->processes, pid);

    /* Write the end even for an unknown process: its readings may be in another CPU's ring. */
    capture_add(
        log->writer,
        &(struct record){.kind = RECORD_MEMORY, .time_ns = time_ns, .memory = {.pid = pid}});
    if (process) {
        HASH_DEL(log->processes, process);
        free(process);
    }
}

void memory_log_forget_gone(struct memory_log *log)
{
    hash_for_each (process, log->processes) {
        if (task_is_gone(process->key)) {
            HASH_DEL(log->processes, process); /* NOLINT(clang-analyzer-*): false positive */
            free(process);
        }
    }
}
