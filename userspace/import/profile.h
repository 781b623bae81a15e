// SPDX-License-Identifier: BSD-2-Clause
/* One parsed file from another profiler: what it says about the job, and its events. */
#pragma once

#include "formats/records.h"
#include "import/event_store.h"

/* The kernel's PID_MAX_LIMIT. Made-up tids start above it. */
#define MAX_KERNEL_TID (1U << 22)

enum import_loss {
    LOSS_UNUSABLE,     /* malformed, or with an impossible time or device */
    LOSS_UNKNOWN_KIND, /* we do not read this kind of event */
    LOSS_OVER_LIMIT,   /* too many names, tracks or overlapping events */
    IMPORT_LOSSES,
};

/* A track is a thread, as the file identifies it. */
struct track {
    int64_t id;  /* not always the kernel's tid */
    int64_t pid; /* as written in the file, or 0 */
    const char *name;
    bool is_pool_thread;         /* the framework started it, so it is not the main thread */
    uint64_t events;             /* a count; set it to 0 to leave the track out of the capture */
    uint64_t annotations;        /* how many of its events are annotations */
    uint64_t roles[EVENT_ROLES]; /* how many events have each role */
    uint32_t tid;                /* its tid in the capture; 0 until one is chosen */
};

/* Instead of a tid, CUPTI may give a pthread_t, and TensorFlow and JAX give a hash of one. */
static inline bool track_has_kernel_id(const struct track *track)
{
    return track->id > 0 && track->id <= MAX_KERNEL_TID;
}

/* The path is borrowed. The other strings belong to the store. */
struct profile {
    const char *path;
    struct event_store *store;
    const char *framework;
    const char *profiler;
    bool steps_await_other_threads; /* a step's fetches may run on other threads */
    bool reports_empty_fetches;     /* ROLE_EMPTY_FETCH is reliable in this file */
    bool is_other_json;             /* valid JSON, but with no profiler's events */

    const char *host; /* NULL if unknown */
    uint32_t pid;     /* 0 if unknown */
    bool has_rank;
    uint32_t rank;
    uint32_t world_size;

    uint64_t base_ns;     /* the events' times are relative to this */
    struct period period; /* spans all events; base_ns is added after the file has been read */
    struct batch_range batches; /* where the store keeps this file's events */
    uint64_t events;
    VECTOR(struct track) tracks;
    struct track_entry *tracks_by_id;
    VECTOR(struct gpu_device_record) devices;
    struct string_pool notices;
    uint64_t losses[IMPORT_LOSSES];
};

/* Makes an empty profile whose events will go to `store`. Borrows both arguments. */
void profile_init(struct profile *profile, const char *path, struct event_store *store);
void profile_deinit(struct profile *profile);

/* Returns the thread that most likely runs the job's own code, or NULL if there is no thread. */
struct track *profile_main_track(const struct profile *profile);

static inline const char *profile_text(const struct profile *profile, uint32_t id)
{
    return interned_text(&profile->store->names, id);
}

/* The remaining functions are for the parsers of the formats. */

/* Returns a copy of `text` that the store owns, or NULL if `text` is empty or the store is full. */
const char *profile_intern(struct profile *profile, const char *text);
void profile_notice(struct profile *profile, const char *text);

void profile_add_device(struct profile *profile, struct gpu_device_record device);

/* Finds or adds a track. NULL if there are too many. The pointer is valid until the next call. */
struct track *profile_track(struct profile *profile, int64_t pid, int64_t id);

/* Both add an event, or count it as lost if it is unusable. Times are as the file gives them. */
void profile_add_on_host(struct profile *profile, struct event *event, struct track *track,
                         int64_t start_ns, int64_t duration_ns);
void profile_add(struct profile *profile, struct event *event, int64_t start_ns,
                 int64_t duration_ns);
