// SPDX-License-Identifier: BSD-2-Clause
/*
 * A histogram of a recording's timeline events. Exports use it to choose a period that fits their
 * size limit.
 */
#pragma once

#include "base/clock.h"
#include "formats/records.h"

struct event_density {
    struct period period;
    uint64_t bucket_ns;
    uint64_t *events_before; /* by bucket: counts at first, and running totals once finished */
    size_t used_buckets;
};

/* `period` is what the capture holds so far. A capture that is being followed may outgrow it. */
void event_density_init(struct event_density *density, struct period period);
void event_density_deinit(struct event_density *density);

/* Records must come in order of time. */
void event_density_add(struct event_density *density, const struct record *record);
void event_density_finish(struct event_density *density, uint64_t end_ns);

/* The functions below need a finished histogram, and return estimates. */
uint64_t events_in_all(const struct event_density *density);
uint64_t events_before(const struct event_density *density, uint64_t time_ns);
uint64_t events_in(const struct event_density *density, struct period period);

/* The latest time before which there are at most this many events. */
uint64_t time_of_event(const struct event_density *density, uint64_t events);
