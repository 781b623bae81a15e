// SPDX-License-Identifier: BSD-2-Clause
#include "agent/cupti_clock.h"

#include <pthread.h>

#include "agent/channel.h"

#define SLACK_NS UINT64_C(1000000000) /* GPU times are interpolated, and records are held back */
#define JUMP_NS 1000000
#define QUICK_READING_NS 100000
#define READINGS 8

static struct {
    pthread_mutex_t lock; /* for the map; never held in a call of CUPTI's */
    struct clock_map map;
    bool is_set_up;
    bool is_ours;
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

/* A reading in which we were preempted says too little. */
static bool read_both(const struct cupti *cupti, uint64_t *ours_ns, uint64_t *theirs_ns)
{
    for (int i = 0; i < READINGS; i++) {
        *ours_ns = channel_now_ns();
        if (cupti->get_timestamp(theirs_ns) != RESULT_OK)
            return false;
        if (channel_now_ns() - *ours_ns < QUICK_READING_NS)
            return true;
    }
    return false;
}

bool cupti_clock_anchor(const struct cupti *cupti)
{
    struct clock_map *map = &state.map;
    uint64_t now_ns, theirs_ns;

    if (!read_both(cupti, &now_ns, &theirs_ns))
        return true;
    if (state.is_ours)
        return distance(theirs_ns, now_ns) < SLACK_NS;

    pthread_mutex_lock(&state.lock);
    if (state.anchored_ns && distance(theirs_ns - now_ns, map->ahead_ns) > JUMP_NS) {
        map->formerly_ahead_ns = map->ahead_ns;
        map->former_earliest_ns = a_while_before(state.anchored_ns);
        map->former_latest_ns = now_ns;
        map->earliest_ns = state.anchored_ns;
    } else if (map->former_latest_ns < a_while_before(now_ns)) {
        map->former_latest_ns = 0;
    }
    map->ahead_ns = theirs_ns - now_ns;
    state.anchored_ns = now_ns;
    pthread_mutex_unlock(&state.lock);
    return true;
}

/* Each new registration of a clock is said to leave a record on the wrong one. */
void cupti_clock_set_up(const struct cupti *cupti)
{
    if (state.is_set_up)
        return;
    state.is_set_up = true;
    state.map.earliest_ns = a_while_before(channel_now_ns());
    state.is_ours = cupti->register_clock && cupti->register_clock(channel_now_ns) == RESULT_OK;
    cupti_clock_anchor(cupti);
}

struct clock_map cupti_clock_map(void)
{
    pthread_mutex_lock(&state.lock);
    struct clock_map map = state.map;

    pthread_mutex_unlock(&state.lock);
    map.latest_ns = channel_now_ns() + SLACK_NS;
    return map;
}

bool clock_map_convert(const struct clock_map *map, uint64_t *time_ns)
{
    uint64_t current_ns = *time_ns - map->ahead_ns, former_ns = *time_ns - map->formerly_ahead_ns;
    bool is_current = current_ns >= map->earliest_ns && current_ns < map->latest_ns;
    bool is_former = former_ns >= map->former_earliest_ns && former_ns < map->former_latest_ns;

    *time_ns = is_current ? current_ns : former_ns;
    return is_current != is_former;
}
