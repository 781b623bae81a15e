// SPDX-License-Identifier: BSD-2-Clause
/* One file of another profiler, once it has been read: what it says of the job, and its events. */
#pragma once

#include "formats/records.h"
#include "import/event_store.h"
#include "import/input/unpacker.h"

/* The kernel gives no id above this, so those that we make up for threads begin after it. */
#define LARGEST_KERNEL_ID (1U << 22)

enum import_loss {
    LOSS_UNUSABLE, /* it lacks a time, or has one that cannot be */
    LOSS_UNKNOWN,  /* of a kind that we do not read */
    LOSS_OVER_LIMIT,
    IMPORT_LOSSES,
};

/* A thread, as the file knows it. */
struct track {
    int64_t id;  /* not always the kernel's */
    int64_t pid; /* as the file has it; 0 if it does not say */
    const char *name;
    bool is_of_pool; /* the framework started it, so it is not the main thread */
    uint64_t events; /* set to 0 to leave them out */
    uint64_t annotations;
    uint64_t roles[EVENT_ROLES];
    uint32_t tid; /* in the capture; 0 until one is chosen */
};

/* CUPTI may give a pthread_t instead, and TensorFlow and JAX give a hash of one. */
static inline bool track_has_kernel_id(const struct track *track)
{
    return track->id > 0 && track->id <= LARGEST_KERNEL_ID;
}

/* Its strings last as long as the store, apart from the path, which is borrowed. */
struct profile {
    const char *path;
    struct event_store *store;
    const char *framework;
    const char *profiler;
    bool fetches_off_thread; /* a step waits for fetches that other threads make */
    bool tells_dry_fetches;
    bool is_other_json; /* it was refused for being sound JSON with no event */

    const char *host; /* NULL if unknown */
    uint32_t pid;     /* 0 if unknown */
    bool has_rank;
    uint32_t rank;
    uint32_t world_size;

    uint64_t base_ns;     /* what the events' times count from */
    struct period period; /* of all the events; includes the base once the file has been read */
    struct event_runs runs;
    uint64_t events;
    VECTOR(struct track) tracks;
    struct track_entry *tracks_by_id;
    VECTOR(struct gpu_device_record) devices;
    struct string_pool notices;
    uint64_t losses[IMPORT_LOSSES];
};

/* Tells the format by the content. Deinit the profile even if this fails. */
MUST_CHECK struct error *profile_read(struct profile *profile, const char *path,
                                      const struct unpacked *content, struct event_store *store);
void profile_deinit(struct profile *profile);

/* The thread that runs the job's own code, as far as the file tells; NULL if it has no threads. */
struct track *profile_main_track(const struct profile *profile);

static inline const char *profile_text(const struct profile *profile, uint32_t id)
{
    return interned_text(&profile->store->names, id);
}

/* The rest is for the readers of the formats. */

const char *profile_keep(struct profile *profile, const char *text);
void profile_notice(struct profile *profile, const char *text);

void profile_add_device(struct profile *profile, struct gpu_device_record device);

/* NULL if there are too many. The pointer lasts until the next call. */
struct track *profile_track(struct profile *profile, int64_t pid, int64_t id);

/* Each takes a start and a length as the file has them, and counts an event that it cannot use. */
void profile_add_on_host(struct profile *profile, struct event *event, struct track *track,
                         int64_t start_ns, int64_t duration_ns);
void profile_add(struct profile *profile, struct event *event, int64_t start_ns,
                 int64_t duration_ns);
