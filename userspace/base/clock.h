// SPDX-License-Identifier: BSD-2-Clause
/* Clocks, periods of time, and unsigned arithmetic. All times are integer nanoseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

#define MICROSECOND UINT64_C(1000)
#define MILLISECOND UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)

static inline uint64_t clock_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

static inline uint64_t monotonic_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* Saturating subtraction: a - b, or 0 if b is larger. */
static inline uint64_t sub_sat(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

/* A half-open interval of time. */
struct period {
    uint64_t start_ns;
    uint64_t end_ns;
};

static inline uint64_t period_length(struct period period)
{
    return sub_sat(period.end_ns, period.start_ns);
}

/* Returns the intersection. Its length is 0 if the periods do not overlap. */
static inline struct period period_clip(struct period a, struct period b)
{
    return (struct period){
        .start_ns = max_u64(a.start_ns, b.start_ns),
        .end_ns = min_u64(a.end_ns, b.end_ns),
    };
}

static inline uint64_t period_overlap(struct period a, struct period b)
{
    return period_length(period_clip(a, b));
}
