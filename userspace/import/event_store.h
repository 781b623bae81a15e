// SPDX-License-Identifier: BSD-2-Clause
/*
 * Sorts events in memory that does not grow with their number: sorted runs go to a scratch file,
 * and are merged as they are replayed. One store serves all the files of an import.
 */
#pragma once

#include "base/error.h"
#include "base/intern.h"
#include "import/event.h"

struct event_store {
    int fd;
    int failure;
    struct string_pool names;
    uint64_t names_refused;
    VECTOR(struct event) unsorted;
    VECTOR(uint64_t) run_ends; /* counted in events */
};

/* The runs of one file. */
struct event_runs {
    size_t first;
    size_t end;
};

/* Deinit it even if this fails. */
MUST_CHECK struct error *event_store_init(struct event_store *store);
void event_store_deinit(struct event_store *store);

/* Once the names have filled their allowance, a new one gets 0 and is counted. */
uint32_t event_store_name(struct event_store *store, const char *text);

void event_store_add(struct event_store *store, const struct event *event);

/* Ends a file's events, which began at `runs->first`. */
MUST_CHECK struct error *event_store_seal(struct event_store *store, struct event_runs *runs);

typedef void event_sink(void *context, const struct event *event);

/* By start, and the outer first. `shift_ns` is added to each time, and may wrap round. */
MUST_CHECK struct error *event_store_replay(const struct event_store *store, struct event_runs runs,
                                            uint64_t shift_ns, event_sink *sink, void *context);
