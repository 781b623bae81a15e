// SPDX-License-Identifier: BSD-2-Clause
/*
 * An external merge sort of events, so that memory use does not grow with their number. Events are
 * sorted in groups, here called batches. These go to a scratch file, and are merged when they are
 * read back. All the files of an import share one store.
 */
#pragma once

#include "base/error.h"
#include "base/intern.h"
#include "import/event.h"

struct event_store {
    int fd; /* the scratch file */
    int write_errno;
    struct string_pool names;
    uint64_t dropped_names;
    VECTOR(struct event) unsorted; /* the batch that is being filled */
    VECTOR(uint64_t) batch_ends;   /* positions in the scratch file, counted in events */
};

/* The batches that hold the events of one profile. */
struct batch_range {
    size_t first;
    size_t end;
};

/* Deinit the store even if this fails. */
MUST_CHECK struct error *event_store_init(struct event_store *store);
void event_store_deinit(struct event_store *store);

/*
 * Returns the id of a name. An empty name gets the id 0. Once the names have reached their size
 * limit, a new name also gets 0, and is counted in `dropped_names`.
 */
uint32_t event_store_intern(struct event_store *store, const char *text);

void event_store_add(struct event_store *store, const struct event *event);

/* Writes the last batch of a profile, and sets `batches->end`. */
MUST_CHECK struct error *event_store_finish_file(struct event_store *store,
                                                 struct batch_range *batches);

typedef void event_sink(void *context, const struct event *event);

/*
 * Passes the events to `sink` in order of start time, with an enclosing event before those inside
 * it. `shift_ns` is added to each time, modulo 2^64.
 */
MUST_CHECK struct error *event_store_read(const struct event_store *store,
                                          struct batch_range batches, uint64_t shift_ns,
                                          event_sink *sink, void *context);
