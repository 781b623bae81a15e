// SPDX-License-Identifier: BSD-2-Clause
/* Stores recent memory readings, and finds those of a step's process and its workers. */
#include "analyze/window/memory_window.h"

#include "base/hash.h"

struct memory_past {
    size_t key; /* the process's index */
    const struct memory_process *process;
    VECTOR(struct memory_reading) readings;
    UT_hash_handle hh;
};

static void memory_past_destroy(struct memory_past *past)
{
    vector_deinit(&past->readings);
    free(past);
}

void memory_window_deinit(struct memory_window *window)
{
    hash_destroy(window->pasts, memory_past_destroy);
}

void memory_window_add(struct memory_window *window, const struct memory_process *process,
                       const struct memory_reading *reading)
{
    struct memory_past *past = hash_ensure(window->pasts, process->index);

    past->process = process;
    /* This is the process's first reading, so drop any readings from before a restart. */
    if (reading->time_ns == process->period.start_ns)
        past->readings.count = 0;
    vector_push(&past->readings, *reading);
}

static size_t readings_until(const struct memory_past *past, uint64_t time_ns)
{
    return vector_partition(&past->readings, reading, reading->time_ns <= time_ns);
}

void memory_window_forget_before(struct memory_window *window, uint64_t time_ns)
{
    hash_for_each (past, window->pasts) {
        if (past->process->has_ended && past->process->period.end_ns < time_ns) {
            /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it loses track of uthash's links */
            HASH_DEL(window->pasts, past);
            memory_past_destroy(past);
        } else {
            /* Keep the last old reading, which is valid until the next one. */
            vector_remove(&past->readings, 0, sub_sat(readings_until(past, time_ns), 1));
        }
    }
}

/* A reading exactly at the boundary between two steps belongs to the earlier step. */
static void add_step_process(const struct memory_past *past, struct period step,
                             struct step_memory *memory)
{
    size_t end = readings_until(past, step.end_ns);

    for (size_t i = readings_until(past, step.start_ns); i < end; i++) {
        const struct memory_reading *reading = &past->readings.items[i];

        memory->resident_bytes = reading->resident_bytes ?: memory->resident_bytes;
        memory->peak_bytes = max_u64(memory->peak_bytes, reading->high_bytes);
    }
}

/* An idle worker has no new readings, so use its last one. */
static void add_worker(const struct memory_past *past, struct period step,
                       struct step_memory *memory)
{
    size_t end = readings_until(past, step.end_ns);
    uint64_t resident_bytes = end ? past->readings.items[end - 1].resident_bytes : 0;

    if (resident_bytes)
        memory->workers++;
    memory->workers_bytes += resident_bytes;
}

struct step_memory memory_of_step(const struct memory_window *window, uint32_t pid,
                                  struct period step)
{
    struct step_memory memory = {0};

    hash_for_each (past, window->pasts) {
        if (past->process->pid == pid)
            add_step_process(past, step, &memory);
        else if (memory_process_descends_from(past->process, pid))
            add_worker(past, step, &memory);
    }
    return memory;
}
