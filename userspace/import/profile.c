// SPDX-License-Identifier: BSD-2-Clause
/* Collects the tracks, devices and events that a format's parser finds. */
#include "import/profile.h"

#include "base/hash.h"
#include "formats/capture.h"

#define MAX_TRACKS 65536
#define MAX_NOTICES 20
#define MAX_DEVICES 256 /* as many as the model keeps */

struct track_key {
    int64_t pid;
    int64_t id;
};

struct track_entry {
    struct track_key key;
    size_t index;
    UT_hash_handle hh;
};

void profile_init(struct profile *profile, const char *path, struct event_store *store)
{
    *profile = (struct profile){
        .path = path,
        .store = store,
        .period = {.start_ns = UINT64_MAX, .end_ns = 0},
        .batches = {.first = store->batch_ends.count},
    };
}

void profile_deinit(struct profile *profile)
{
    vector_deinit(&profile->tracks);
    hash_destroy(profile->tracks_by_id, free);
    vector_deinit(&profile->devices);
    string_pool_deinit(&profile->notices);
}

static bool is_likelier_main_thread(const struct track *a, const struct track *b)
{
    if (a->is_pool_thread != b->is_pool_thread)
        return b->is_pool_thread;
    if (a->roles[ROLE_STEP] != b->roles[ROLE_STEP])
        return a->roles[ROLE_STEP] > b->roles[ROLE_STEP];
    if (a->roles[ROLE_INFERRED_STEP] != b->roles[ROLE_INFERRED_STEP])
        return a->roles[ROLE_INFERRED_STEP] > b->roles[ROLE_INFERRED_STEP];
    return a->events > b->events;
}

struct track *profile_main_track(const struct profile *profile)
{
    struct track *best = NULL;

    vector_for_each (track, &profile->tracks) {
        if (!track->events)
            continue;
        if (profile->pid && track->id == profile->pid)
            return track;
        if (!best || is_likelier_main_thread(track, best))
            best = track;
    }
    return best;
}

const char *profile_intern(struct profile *profile, const char *text)
{
    return profile_text(profile, event_store_intern(profile->store, text));
}

void profile_notice(struct profile *profile, const char *text)
{
    if (profile->notices.strings.count < MAX_NOTICES)
        intern_id(&profile->notices, text);
}

void profile_add_device(struct profile *profile, struct gpu_device_record device)
{
    if (profile->devices.count < MAX_DEVICES)
        vector_push(&profile->devices, device);
}

struct track *profile_track(struct profile *profile, int64_t pid, int64_t id)
{
    struct track_key key = {.pid = pid, .id = id};
    struct track_entry *entry = hash_find(profile->tracks_by_id, key);

    if (!entry) {
        if (profile->tracks.count == MAX_TRACKS)
            return NULL;
        entry = hash_ensure(profile->tracks_by_id, key);
        entry->index = profile->tracks.count;
        vector_push(&profile->tracks, (struct track){.id = id, .pid = pid});
    }
    return &profile->tracks.items[entry->index];
}

static bool is_valid_time(int64_t start_ns, int64_t duration_ns)
{
    return start_ns >= 0 && duration_ns >= 0 &&
           (uint64_t)start_ns + (uint64_t)duration_ns <= CAPTURE_MAX_TIME_NS;
}

void profile_add(struct profile *profile, struct event *event, int64_t start_ns,
                 int64_t duration_ns)
{
    if (!is_valid_time(start_ns, duration_ns) ||
        (event->kind == EVENT_GPU_OP && event->gpu.device >= MAX_DEVICES)) {
        profile->losses[LOSS_UNUSABLE]++;
        return;
    }
    event->period = (struct period){.start_ns = (uint64_t)start_ns,
                                    .end_ns = (uint64_t)(start_ns + duration_ns)};
    event->serial = (uint32_t)profile->events++;
    profile->period.start_ns = min_u64(profile->period.start_ns, event->period.start_ns);
    profile->period.end_ns = max_u64(profile->period.end_ns, event->period.end_ns);
    event_store_add(profile->store, event);
}

void profile_add_on_host(struct profile *profile, struct event *event, struct track *track,
                         int64_t start_ns, int64_t duration_ns)
{
    if (!track) {
        profile->losses[LOSS_OVER_LIMIT]++;
        return;
    }
    if (is_valid_time(start_ns, duration_ns)) {
        track->events++;
        if (event->kind == EVENT_ANNOTATION)
            track->annotations++;
        track->roles[event->role]++;
    }
    event->host.track = (uint32_t)(track - profile->tracks.items);
    profile_add(profile, event, start_ns, duration_ns);
}
