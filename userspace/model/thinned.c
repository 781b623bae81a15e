// SPDX-License-Identifier: BSD-2-Clause
/* Tracks the pauses in detail, and sums each process's step times in each pause. */
#include "model/thinned.h"

#include "base/hash.h"
#include "formats/capture.h"

struct timed_process {
    uint32_t key; /* pid */
    timed_steps_list steps;
    UT_hash_handle hh;
};

static void process_destroy(struct timed_process *process)
{
    vector_deinit(&process->steps);
    free(process);
}

void thinned_deinit(struct thinned *thinned)
{
    hash_destroy(thinned->processes, process_destroy);
    period_set_deinit(&thinned->pauses);
}

static uint64_t add_bounded(uint64_t a, uint64_t b)
{
    return min_u64(a + b, CAPTURE_MAX_TIME_NS);
}

static void add_steps(struct timed_steps *sum, const struct timed_steps *more)
{
    if (!sum->count)
        sum->period.start_ns = more->period.start_ns;
    sum->period.end_ns = more->period.end_ns;
    sum->count = add_bounded(sum->count, more->count);
    sum->count_so_far = add_bounded(sum->count_so_far, more->count);
    sum->whole_ns = add_bounded(sum->whole_ns, more->whole_ns);
    sum->input_ns = add_bounded(sum->input_ns, more->input_ns);
    sum->longest_ns = max_u64(sum->longest_ns, more->longest_ns);
}

static void push_times(struct thinned *thinned, const struct record *record)
{
    const struct step_times_record *times = &record->step_times;
    struct timed_steps added = {
        .period = {.start_ns = sub_sat(record->time_ns, times->whole_ns),
                   .end_ns = record->time_ns},
        .pause = thinned->pauses.periods.count - 1,
        .count = times->count,
        .whole_ns = times->whole_ns,
        .input_ns = min_u64(times->input_ns, times->whole_ns),
        .longest_ns = times->count == 1 ? times->whole_ns : times->longest_ns,
    };

    if (!added.count || !thinned->pauses.periods.count)
        return;
    timed_steps_list *list = &hash_ensure(thinned->processes, times->pid)->steps;

    if (!list->count || vector_last(list)->pause != added.pause) {
        uint64_t so_far = list->count ? vector_last(list)->count_so_far : 0;

        vector_push(list, (struct timed_steps){.pause = added.pause, .count_so_far = so_far});
    }
    add_steps(vector_last(list), &added);
}

void thinned_push(struct thinned *thinned, const struct record *record)
{
    struct period_set *pauses = &thinned->pauses;
    struct period *last = pauses->periods.count ? vector_last(&pauses->periods) : NULL;

    if (record->kind == RECORD_STEP_TIMES)
        push_times(thinned, record);
    else if (!record->detail.resumes)
        period_set_add(pauses,
                       (struct period){.start_ns = record->time_ns, .end_ns = CAPTURE_MAX_TIME_NS});
    else if (last && last->end_ns == CAPTURE_MAX_TIME_NS)
        last->end_ns = add_bounded(record->time_ns, record->detail.lead_ns);
}

const timed_steps_list *timed_steps_of(const struct thinned *thinned, uint32_t pid)
{
    const struct timed_process *process = hash_find(thinned->processes, pid);

    return process ? &process->steps : NULL;
}

const timed_steps_list *most_timed_steps(const struct thinned *thinned)
{
    const timed_steps_list *best = NULL;

    hash_for_each (process, thinned->processes)
        if (!best || vector_last(&process->steps)->count_so_far > vector_last(best)->count_so_far)
            best = &process->steps;
    return best;
}

uint64_t timed_steps_before(const timed_steps_list *list, uint64_t time_ns)
{
    size_t begun = list ? vector_partition(list, each, each->period.start_ns < time_ns) : 0;

    return begun ? list->items[begun - 1].count_so_far : 0;
}

struct timed_steps timed_steps_sum(const timed_steps_list *list)
{
    struct timed_steps sum = {0};

    for (size_t i = 0; list && i < list->count; i++)
        add_steps(&sum, &list->items[i]);
    return sum;
}
