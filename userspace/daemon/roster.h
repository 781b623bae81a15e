// SPDX-License-Identifier: BSD-2-Clause
/* Who is on the host, kept up from a stream of records, so that a capture can begin anywhere in it.
 */
#pragma once

#include "base/hash.h"
#include "capture/reader.h"

struct roster_thread {
    uint32_t key; /* tid */
    struct thread_record latest;
    uint64_t reported_ns;
    bool has_exited;
    char name[16];

    /* Only a main thread has these. Their strings are owned. */
    struct process_record process; /* its parent, at least */
    struct rank_record rank;       /* its pid is 0 if it has none */
    UT_hash_handle hh;
};

/* A zeroed one is empty. */
struct roster {
    struct roster_thread *threads;
    uint64_t switches; /* of all threads, since each was first reported */
};

void roster_deinit(struct roster *roster);
void roster_push(struct roster *roster, const struct record *record);

/* Until this is called, threads that have exited are still found. */
void roster_forget_ended(struct roster *roster);

static inline const struct roster_thread *roster_find(const struct roster *roster, uint32_t tid)
{
    return hash_find(roster->threads, tid);
}

/* Whether the thread is in this process, or in one that it started. */
bool roster_is_within(const struct roster *roster, uint32_t tid, uint32_t pid);

/* Delivers the records that introduce a thread which is already running at `time_ns`. */
void roster_introduce(const struct roster_thread *thread, uint64_t time_ns, record_sink *sink,
                      void *context);
