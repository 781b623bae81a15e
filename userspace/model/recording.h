// SPDX-License-Identifier: BSD-2-Clause
/* What a capture says about the recording itself: settings, losses, notices and cost. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"
#include "base/intern.h"
#include "formats/records.h"

struct loss {
    const char *counter;
    uint64_t count;
};

struct sweep_count {
    uint64_t time_ns;
    uint64_t sweeps; /* the total so far */
};

struct recording {
    struct start_record settings; /* zeroed if the start record was lost */
    bool has_settings;
    struct period period;
    bool has_stopped; /* the stop record was seen */
    bool job_ended;
    bool is_damaged; /* the reader skipped damaged chunks */
    bool has_cost;
    struct tick_record cost;           /* the latest tick, which has the tracing overhead */
    uint64_t reported_until_ns;        /* every thread has been reported up to this time */
    VECTOR(struct sweep_count) sweeps; /* at each tick, if the sampler made the recording */
    VECTOR(struct loss) losses;
    struct string_pool notices;
    struct string_pool strings;
    bool has_records;
};

/* Accepts records of any kind, and ignores those that it does not need. */
void recording_push(struct recording *recording, const struct record *record);
void recording_deinit(struct recording *recording);

uint64_t recording_total_loss(const struct recording *recording);

/* About how many times the sampler read the job's threads during the period. */
double recording_sweeps_during(const struct recording *recording, struct period period);

static inline bool recording_is_sampled(const struct recording *recording)
{
    return recording->settings.sample_period_ns != 0;
}

/* Whether the probes or the sampler recorded what the threads did. */
static inline bool recording_has_threads(const struct recording *recording)
{
    return !recording->settings.no_probes_reason || recording_is_sampled(recording);
}

/* False under gVisor, where a wait for a CPU counts as running, and switches are not counted. */
static inline bool recording_has_cpu_waits(const struct recording *recording)
{
    return !recording->settings.lacks_scheduler_totals;
}

static inline bool recording_is_complete(const struct recording *recording)
{
    return recording->has_settings && recording->has_stopped && !recording->is_damaged;
}

static inline bool recording_has_syscalls(const struct recording *recording)
{
    return !recording->settings.no_probes_reason && recording->settings.level != LEVEL_LIGHT;
}
