// SPDX-License-Identifier: BSD-2-Clause
#include "agent/cupti/cupti_clock.h"

#include <pthread.h>
#include <time.h>

#include "base/clock.h"

#define SLACK_NS SECOND /* GPU times are interpolated, and records are held back */
#define JUMP_NS 1000000
#define QUICK_READING_NS 100000
#define DRIFT_NS 1000
#define READINGS 8

static struct {
    pthread_mutex_t lock; /* for the map; never held in a call of CUPTI's */
    struct clock_map map;
    uint64_t anchored_ns;
} state = {PTHREAD_MUTEX_INITIALIZER};

static uint64_t distance(uint64_t a, uint64_t b)
{
    return a - b < b - a ? a - b : b - a;
}

static uint64_t a_while_before(uint64_t time_ns)
{
    return time_ns > SLACK_NS ? time_ns - SLACK_NS : 0;
}

struct reading {
    uint64_t ours_ns;
    uint64_t offset_ns;
    uint64_t error_ns;
};

/* CUPTI's clock is the wall clock as a rule. Within one tick, the coarse clocks give its exact
 * lead. */
static void refine(struct reading *reading)
{
    uint64_t tick_ns = clock_ns(CLOCK_MONOTONIC_COARSE);
    uint64_t offset_ns = clock_ns(CLOCK_REALTIME_COARSE) - tick_ns;

    if (distance(offset_ns, reading->offset_ns) <= reading->error_ns + 1)
        reading->offset_ns = offset_ns;
}

/* The quickest of several, since we may be preempted in any. */
static bool read_both(const struct cupti *cupti, struct reading *best)
{
    best->error_ns = UINT64_MAX;
    for (int i = 0; i < READINGS; i++) {
        uint64_t before_ns = monotonic_ns(), theirs_ns;

        if (cupti->get_timestamp(&theirs_ns) != RESULT_OK)
            return false;
        uint64_t error_ns = (monotonic_ns() - before_ns) / 2;

        if (error_ns < best->error_ns)
            *best = (struct reading){.ours_ns = before_ns + error_ns,
                                     .offset_ns = theirs_ns - before_ns - error_ns,
                                     .error_ns = error_ns};
    }
    refine(best);
    return best->error_ns < QUICK_READING_NS;
}

void cupti_clock_calibrate(const struct cupti *cupti)
{
    struct clock_map *map = &state.map;
    struct reading reading;

    if (!read_both(cupti, &reading))
        return;
    pthread_mutex_lock(&state.lock);
    uint64_t change_ns = distance(reading.offset_ns, map->offset_ns);

    if (!state.anchored_ns) {
        map->earliest_ns = a_while_before(reading.ours_ns);
    } else if (change_ns > JUMP_NS) {
        map->former_offset_ns = map->offset_ns;
        map->former_earliest_ns = a_while_before(state.anchored_ns);
        map->former_latest_ns = reading.ours_ns;
        map->earliest_ns = state.anchored_ns;
    } else if (map->former_latest_ns < a_while_before(reading.ours_ns)) {
        map->former_latest_ns = 0;
    }
    /* Following the noise of the readings would make adjoining kernels overlap. */
    if (change_ns > reading.error_ns + DRIFT_NS)
        map->offset_ns = reading.offset_ns;
    state.anchored_ns = reading.ours_ns;
    pthread_mutex_unlock(&state.lock);
}

static bool is_near(clockid_t clock, uint64_t time_ns)
{
    return distance(time_ns, clock_ns(clock)) < SLACK_NS;
}

bool cupti_clock_was_replaced(const struct cupti *cupti)
{
    uint64_t theirs_ns;

    /* The second is CUPTI's own under WSL. */
    return cupti->get_timestamp(&theirs_ns) == RESULT_OK && !is_near(CLOCK_REALTIME, theirs_ns) &&
           !is_near(CLOCK_MONOTONIC_RAW, theirs_ns);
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
    return is_current != is_former;
}
