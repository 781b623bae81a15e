// SPDX-License-Identifier: BSD-2-Clause
/* Collects the start, stop, tick, loss and notice records. */
#include "model/recording.h"

#define MAX_NOTICES 100
#define MAX_COUNTERS 100

static void store_settings(struct recording *recording, struct start_record settings)
{
    struct string_pool *strings = &recording->strings;

    settings.host = intern(strings, settings.host);
    settings.title = intern(strings, settings.title);
    settings.version = intern(strings, settings.version);
    settings.kernel = intern(strings, settings.kernel);
    settings.step_range = intern(strings, settings.step_range);
    settings.no_probes_reason = intern(strings, settings.no_probes_reason);
    settings.steps = intern(strings, settings.steps);
    settings.step_function = intern(strings, settings.step_function);
    settings.owner = intern(strings, settings.owner);
    settings.imported_from = intern(strings, settings.imported_from);
    recording->settings = settings;
    recording->has_settings = true;
}

static void store_loss(struct recording *recording, const struct loss_record *record)
{
    const char *counter = record->counter ?: "unnamed";
    uint64_t count = min_u64(record->count, INT64_MAX / MAX_COUNTERS); /* so that the total fits */

    recording->is_damaged |= count && strcmp(counter, LOSS_DAMAGED_CHUNKS) == 0;
    vector_for_each (loss, &recording->losses) {
        if (strcmp(loss->counter, counter) == 0) {
            loss->count = count;
            return;
        }
    }
    if (recording->losses.count < MAX_COUNTERS)
        vector_push(&recording->losses,
                    (struct loss){.counter = intern(&recording->strings, counter), .count = count});
}

void recording_push(struct recording *recording, const struct record *record)
{
    if (!recording->has_records)
        recording->period.start_ns = record->time_ns;
    recording->has_records = true;
    recording->period.end_ns = max_u64(recording->period.end_ns, record->time_ns);

    switch (record->kind) {
    case RECORD_START:
        store_settings(recording, record->start);
        break;
    case RECORD_STOP:
        recording->has_stopped = true;
        recording->job_ended = record->stop.job_ended;
        break;
    case RECORD_TICK:
        recording->has_cost = true;
        recording->cost = record->tick;
        if (record->tick.sweeps)
            vector_push(&recording->sweeps, (struct sweep_count){.time_ns = record->time_ns,
                                                                 .sweeps = record->tick.sweeps});
        recording->reported_until_ns = record->time_ns;
        break;
    case RECORD_LOSS:
        store_loss(recording, &record->loss);
        break;
    case RECORD_NOTICE:
        if (recording->notices.strings.count < MAX_NOTICES)
            intern_id(&recording->notices, record->notice.text);
        break;
    default:
        break;
    }
}

void recording_deinit(struct recording *recording)
{
    vector_deinit(&recording->sweeps);
    vector_deinit(&recording->losses);
    string_pool_deinit(&recording->notices);
    string_pool_deinit(&recording->strings);
}

static double sweeps_by(const struct recording *recording, uint64_t time_ns)
{
    size_t next = vector_partition(&recording->sweeps, count, count->time_ns <= time_ns);
    struct sweep_count before = {.time_ns = recording->period.start_ns};

    if (next)
        before = recording->sweeps.items[next - 1];
    if (next == recording->sweeps.count || time_ns <= before.time_ns)
        return (double)before.sweeps;
    const struct sweep_count *after = &recording->sweeps.items[next];
    double share = (double)(time_ns - before.time_ns) / (double)(after->time_ns - before.time_ns);

    return (double)before.sweeps + share * (double)sub_sat(after->sweeps, before.sweeps);
}

double recording_sweeps_during(const struct recording *recording, struct period period)
{
    return sweeps_by(recording, period.end_ns) - sweeps_by(recording, period.start_ns);
}

uint64_t recording_total_loss(const struct recording *recording)
{
    uint64_t total = 0;

    vector_for_each (loss, &recording->losses)
        total += loss->count;
    return total;
}
