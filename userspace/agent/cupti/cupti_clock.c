// SPDX-License-Identifier: BSD-2-Clause
/* Measures the offset between CUPTI's clock and CLOCK_MONOTONIC, and detects jumps in it. */
#include "agent/cupti/cupti_clock.h"

#include <pthread.h>
#include <time.h>

#include "base/clock.h"

#define SLACK_NS SECOND /* tolerance: GPU times are interpolated, and records arrive late */
#define JUMP_NS 1000000 /* a larger change in the offset means that the clock jumped */
#define MAX_READING_ERROR_NS 100000
#define DRIFT_NS 1000 /* a change of at most this plus the reading's error is ignored */
#define READINGS 8

static struct {
    pthread_mutex_t lock; /* guards the map; never held while calling CUPTI */
    struct clock_map map;
    uint64_t calibrated_ns;
} state = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* The absolute difference modulo 2^64, since an offset may have wrapped. */
static uint64_t distance(uint64_t a, uint64_t b)
{
    return a - b < b - a ? a - b : b - a;
}

static uint64_t minus_slack(uint64_t time_ns)
{
    return time_ns > SLACK_NS ? time_ns - SLACK_NS : 0;
}

struct reading {
    uint64_t monotonic_at_ns;
    uint64_t offset_ns;
    uint64_t error_ns;
};

/*
 * CUPTI's clock is usually the wall clock. If so, the two coarse clocks give its exact offset,
 * provided that both are read within one tick.
 */
static void refine_offset(struct reading *reading)
{
    uint64_t tick_ns = clock_ns(CLOCK_MONOTONIC_COARSE);
    uint64_t offset_ns = clock_ns(CLOCK_REALTIME_COARSE) - tick_ns;

    if (distance(offset_ns, reading->offset_ns) <= reading->error_ns + 1)
        reading->offset_ns = offset_ns;
}

/*
 * Reads both clocks several times and keeps the quickest reading, since any one may be preempted.
 * Returns false if CUPTI fails or every reading was slow.
 */
static bool read_both_clocks(const struct cupti *cupti, struct reading *best)
{
    best->error_ns = UINT64_MAX;
    for (int i = 0; i < READINGS; i++) {
        uint64_t before_ns = monotonic_ns(), cupti_ns;

        if (cupti->get_timestamp(&cupti_ns) != RESULT_OK)
            return false;
        uint64_t error_ns = (monotonic_ns() - before_ns) / 2;

        if (error_ns < best->error_ns)
            *best = (struct reading){.monotonic_at_ns = before_ns + error_ns,
                                     .offset_ns = cupti_ns - before_ns - error_ns,
                                     .error_ns = error_ns};
    }
    refine_offset(best);
    return best->error_ns < MAX_READING_ERROR_NS;
}

void cupti_clock_calibrate(const struct cupti *cupti)
{
    struct clock_map *map = &state.map;
    struct reading reading;

    if (!read_both_clocks(cupti, &reading))
        return;
    pthread_mutex_lock(&state.lock);
    uint64_t change_ns = distance(reading.offset_ns, map->offset_ns);

    if (!state.calibrated_ns) {
        map->earliest_ns = minus_slack(reading.monotonic_at_ns);
    } else if (change_ns > JUMP_NS) {
        map->former_offset_ns = map->offset_ns;
        map->former_earliest_ns = minus_slack(state.calibrated_ns);
        map->former_latest_ns = reading.monotonic_at_ns;
        map->earliest_ns = state.calibrated_ns;
    } else if (map->former_latest_ns < minus_slack(reading.monotonic_at_ns)) {
        map->former_latest_ns = 0;
    }
    /* Ignore changes within the noise: applying them would make adjacent kernels overlap. */
    if (change_ns > reading.error_ns + DRIFT_NS)
        map->offset_ns = reading.offset_ns;
    state.calibrated_ns = reading.monotonic_at_ns;
    pthread_mutex_unlock(&state.lock);
}

static bool is_near(clockid_t clock, uint64_t time_ns)
{
    return distance(time_ns, clock_ns(clock)) < SLACK_NS;
}

bool cupti_clock_was_replaced(const struct cupti *cupti)
{
    uint64_t cupti_ns;

    /* Under WSL, CUPTI itself uses CLOCK_MONOTONIC_RAW. */
    return cupti->get_timestamp(&cupti_ns) == RESULT_OK && !is_near(CLOCK_REALTIME, cupti_ns) &&
           !is_near(CLOCK_MONOTONIC_RAW, cupti_ns);
}

struct clock_map cupti_clock_map(void)
{
    pthread_mutex_lock(&state.lock);
    struct clock_map map = state.map;

    pthread_mutex_unlock(&state.lock);
    map.latest_ns = monotonic_ns() + SLACK_NS;
    return map;
}

bool clock_map_convert(const struct clock_map *map, uint64_t *time_ns)
{
    uint64_t current_ns = *time_ns - map->offset_ns, former_ns = *time_ns - map->former_offset_ns;
    bool is_current = current_ns >= map->earliest_ns && current_ns < map->latest_ns;
    bool is_former = former_ns >= map->former_earliest_ns && former_ns < map->former_latest_ns;

    *time_ns = is_current ? current_ns : former_ns;
    /* The time is usable only if exactly one of the two mappings fits it. */
    return is_current != is_former;
}
