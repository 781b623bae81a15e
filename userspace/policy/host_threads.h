// SPDX-License-Identifier: BSD-2-Clause
/*
 * A table of the host's threads, updated from a stream of records. It lets a capture begin at any
 * point of the stream: the table can produce the records that introduce the threads which exist at
 * that point.
 */
#pragma once

#include "base/hash.h"
#include "capture/reader.h"

struct host_thread {
    uint32_t key; /* tid */
    struct thread_record latest;
    uint64_t reported_ns; /* the time of `latest` */
    bool has_exited;
    char name[16];

    /* Only a main thread has these. The table owns their strings. */
    struct process_record process; /* may hold only the parent's pid */
    struct rank_record rank;       /* rank.pid is 0 if the process has no rank */
    UT_hash_handle hh;
};

/* A zeroed table is empty. */
struct host_threads {
    struct host_thread *threads;
    uint64_t switches; /* the total of all threads' context switches, including ended threads' */
};

void host_threads_deinit(struct host_threads *host_threads);
void host_threads_push(struct host_threads *host_threads, const struct record *record);

/* Removes the threads that have exited. Until then, host_threads_find still returns them. */
void host_threads_forget_ended(struct host_threads *host_threads);

static inline const struct host_thread *host_threads_find(const struct host_threads *host_threads,
                                                          uint32_t tid)
{
    return hash_find(host_threads->threads, tid);
}

/* Whether the thread belongs to the process `pid`, or to one of its descendants. */
bool host_threads_is_within(const struct host_threads *host_threads, uint32_t tid, uint32_t pid);

/* Delivers the records that introduce a thread which is already running at `time_ns`. */
void host_threads_emit_records(const struct host_thread *thread, uint64_t time_ns,
                               record_sink *sink, void *context);
