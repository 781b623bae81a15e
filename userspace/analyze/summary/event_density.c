// SPDX-License-Identifier: BSD-2-Clause
/* Counts timeline events in a fixed number of time buckets. */
#include "analyze/summary/event_density.h"

#include "base/memory.h"

#define DENSITY_BUCKETS 65536
#define EVENTS_PER_CYCLE 5 /* three thread states, a slice on a CPU's track, and a wake-up */

void event_density_init(struct event_density *density, struct period period)
{
    *density = (struct event_density){
        .period = period,
        .bucket_ns = period_length(period) / DENSITY_BUCKETS + 1,
        .events_before = allocate(DENSITY_BUCKETS + 1, sizeof(uint64_t)),
    };
}

void event_density_deinit(struct event_density *density)
{
    free(density->events_before);
}

/* Doubles the buckets' width, for a capture that has grown beyond its initial period. */
static void widen_buckets(struct event_density *density)
{
    uint64_t *events = density->events_before;

    for (size_t i = 1; i <= DENSITY_BUCKETS; i++)
        events[i] = i <= DENSITY_BUCKETS / 2 ? events[2 * i - 1] + events[2 * i] : 0;
    density->bucket_ns *= 2;
    density->used_buckets = (density->used_buckets + 1) / 2;
}

void event_density_add(struct event_density *density, const struct record *record)
{
    static const uint8_t events[RECORD_KIND_LIMIT] = {
        [RECORD_CYCLE] = EVENTS_PER_CYCLE,
        [RECORD_SYSCALL] = 1,
        [RECORD_MARK] = 1,
        [RECORD_GPU_CALL] = 1,
        [RECORD_GPU_OP] = 1,
        [RECORD_STACK] = 1,
        [RECORD_HOST_OP] = 1,
    };
    uint64_t offset_ns = sub_sat(record->time_ns, density->period.start_ns);

    /* Advancing one bucket at a time is cheaper than a division for each record. */
    while (offset_ns >= density->used_buckets * density->bucket_ns) {
        if (density->used_buckets == DENSITY_BUCKETS)
            widen_buckets(density);
        else
            density->used_buckets++;
    }
    density->events_before[density->used_buckets] += events[record->kind];
}

void event_density_finish(struct event_density *density, uint64_t end_ns)
{
    density->period.end_ns = max_u64(density->period.end_ns, end_ns);
    for (size_t i = 0; i < DENSITY_BUCKETS; i++)
        density->events_before[i + 1] += density->events_before[i];
}

uint64_t events_in_all(const struct event_density *density)
{
    return density->events_before[DENSITY_BUCKETS];
}

/* Interpolates linearly within a bucket. */
uint64_t events_before(const struct event_density *density, uint64_t time_ns)
{
    uint64_t offset_ns =
        sub_sat(min_u64(time_ns, density->period.end_ns), density->period.start_ns);
    const uint64_t *bucket = &density->events_before[offset_ns / density->bucket_ns];
    double fraction = (double)(offset_ns % density->bucket_ns) / (double)density->bucket_ns;

    return bucket[0] + (uint64_t)(fraction * (double)(bucket[1] - bucket[0]));
}

uint64_t time_of_event(const struct event_density *density, uint64_t events)
{
    uint64_t low_ns = density->period.start_ns, high_ns = density->period.end_ns;

    while (low_ns < high_ns) {
        uint64_t middle_ns = high_ns - (high_ns - low_ns) / 2;

        if (events_before(density, middle_ns) <= events)
            low_ns = middle_ns;
        else
            high_ns = middle_ns - 1;
    }
    return low_ns;
}

uint64_t events_in(const struct event_density *density, struct period period)
{
    return events_before(density, period.end_ns) - events_before(density, period.start_ns);
}
