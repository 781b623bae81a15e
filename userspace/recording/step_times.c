// SPDX-License-Identifier: BSD-2-Clause
/* For steps that have no detail, adds up their times in step_times records. */
#include "recording/step_times.h"

/*
 * A process's partly filled record is written once no step has been added for this long. Otherwise,
 * the last steps of a process that has ended would be held until the recording ends.
 */
#define IDLE_TIMEOUT_NS (60 * SECOND)

struct unwritten_steps {
    uint32_t key; /* pid */
    struct record record;
    UT_hash_handle hh;
};

void step_times_deinit(struct step_times *times)
{
    vector_deinit(&times->undecided);
    hash_destroy(times->unwritten, free);
}

void step_times_add(struct step_times *times, const struct feed_step *step)
{
    vector_push(&times->undecided, *step);
}

static void write_out(struct step_times *times, struct unwritten_steps *steps)
{
    struct step_times_record *sums = &steps->record.step_times;

    if (sums->count == 1)
        sums->longest_ns = 0;
    if (sums->count)
        capture_add(times->writer, &steps->record);
    *sums = (struct step_times_record){0};
}

static void decide_step(struct step_times *times, const struct period_set *pauses,
                        const struct feed_step *step)
{
    struct unwritten_steps *steps = hash_ensure(times->unwritten, step->pid);
    struct step_times_record *sums = &steps->record.step_times;

    if (!period_set_overlap(pauses, step->period)) {
        write_out(times, steps);
        return;
    }
    steps->record.kind = RECORD_STEP_TIMES;
    steps->record.time_ns = step->period.end_ns;
    sums->pid = step->pid;
    sums->count++;
    sums->whole_ns += period_length(step->period);
    sums->input_ns += step->input_ns;
    sums->longest_ns = max_u64(sums->longest_ns, period_length(step->period));
    if (sums->count >= times->steps_per_record)
        write_out(times, steps);
}

void step_times_decide(struct step_times *times, const struct period_set *pauses, uint64_t until_ns)
{
    size_t held = 0;

    vector_for_each (step, &times->undecided) {
        if (step->period.end_ns <= until_ns)
            decide_step(times, pauses, step);
        else
            times->undecided.items[held++] = *step;
    }
    times->undecided.count = held;
    hash_for_each (steps, times->unwritten) {
        if (sub_sat(until_ns, steps->record.time_ns) < IDLE_TIMEOUT_NS)
            continue;
        write_out(times, steps);
        HASH_DEL(times->unwritten, steps); /* NOLINT(clang-analyzer-*): it misreads uthash */
        free(steps);
    }
}
