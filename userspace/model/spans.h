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

/* Ends all open spans with `is_cut` set. For the end of a recording, or of a thinning pause. */
void spans_cut_all(struct span_table *table, const struct observer *observer, uint64_t time_ns);
void spans_deinit(struct span_table *table);
