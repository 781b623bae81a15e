// SPDX-License-Identifier: BSD-2-Clause
/* Pairs the marks that begin and end spans. */
#pragma once

#include "model/observer.h"

struct span_table {
    struct open_span *open;
    uint64_t last_serial;
};

/* Handles push, pop, range start and range end marks. */
void spans_push(struct span_table *table, const struct observer *observer,
                const struct thread *thread, const struct record *record);

/*
 * Ends all open spans with `is_cut` set. Call it when the recording ends, or when detail resumes
 * after thinning.
 */
void spans_cut_all(struct span_table *table, const struct observer *observer, uint64_t time_ns);
void spans_deinit(struct span_table *table);
