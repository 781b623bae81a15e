// SPDX-License-Identifier: BSD-2-Clause
#include "import/profile.h"

#include "base/hash.h"
#include "base/text.h"
#include "import/input/json.h"
#include "import/torch_trace.h"
#include "import/xplane_trace.h"

#define MAX_TRACKS 65536
#define MAX_NOTICES 20
#define MAX_DEVICES 256 /* that the model keeps */
#define FORMATS "torch.profiler's JSON, or the .xplane.pb of TensorFlow or JAX"

struct track_key {
    int64_t pid;
    int64_t id;
};

struct track_entry {
    struct track_key key;
    size_t index;
    UT_hash_handle hh;
};

/* What users are likely to have in place of a profile. */
static const struct {
    const char *magic;
    const char *explanation;
} near_misses[] = {
    {CAPTURE_MAGIC,
     "this is a stallplane capture already (give `stallplane report` the plain file)"},
    {"\xff\xfe", "the text is UTF-16 (convert it with `iconv -f UTF-16 -t UTF-8`)"},
    {"\xfe\xff", "the text is UTF-16 (convert it with `iconv -f UTF-16 -t UTF-8`)"},
};

static struct error *read_by_content(struct profile *profile, struct source *source)
{
    const char *explanation = "this is not " FORMATS " (name one of those)";

    if (json_detect(source))
        return torch_trace_read(profile, source);
    if (xplane_detect(source))
        return xplane_trace_read(profile, source);
    for (size_t i = 0; i < ARRAY_LENGTH(near_misses); i++)
        if (starts_with(source->at, near_misses[i].magic))
            explanation = near_misses[i].explanation;
    source_fail(source, 0, "%s", explanation);
    return take(source->error);
}

static struct error *add_base(struct profile *profile)
{
    if (profile->base_ns > CAPTURE_MAX_TIME_NS - profile->period.end_ns)
        return error_new("its times lie beyond the year 2116 (export the trace again)");
    profile->period.start_ns += profile->base_ns;
    profile->period.end_ns += profile->base_ns;
    return NULL;
}

struct error *profile_read(struct profile *profile, const char *path,
                           const struct unpacked *content, struct event_store *store)
{
    CLEANUP(source_deinit) struct source source;
    uint64_t names_refused = store->names_refused;

    *profile = (struct profile){
        .path = path,
        .store = store,
        .period = {UINT64_MAX, 0},
        .runs = {store->run_ends.count},
    };
    struct error *error = source_init(&source, content) ?: read_by_content(profile, &source)
                          ?: add_base(profile) ?: event_store_seal(store, &profile->runs);

    /* What a refused file left must not count as the next file's. */
    store->unsorted.count = 0;
    profile->losses[LOSS_OVER_LIMIT] += store->names_refused - names_refused;
    return error;
}

void profile_deinit(struct profile *profile)
{
    vector_deinit(&profile->tracks);
    hash_destroy(profile->tracks_by_id, free);
    vector_deinit(&profile->devices);
    string_pool_deinit(&profile->notices);
}

struct track *profile_main_track(const struct profile *profile)
{
    struct track *best = NULL;

    vector_for_each (track, &profile->tracks) {
        if (!track->events)
            continue;
        if (profile->pid && track->id == profile->pid)
            return track;
        if (!best || (COMPARE(best->is_of_pool, track->is_of_pool)
                          ?: COMPARE(track->roles[ROLE_STEP], best->roles[ROLE_STEP])
                          ?: COMPARE(track->roles[ROLE_GROUP], best->roles[ROLE_GROUP])
                          ?: COMPARE(track->events, best->events)) > 0)
            best = track;
    }
    return best;
}

const char *profile_keep(struct profile *profile, const char *text)
{
    return profile_text(profile, event_store_name(profile->store, text));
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
    struct track_key key = {pid, id};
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

static bool is_possible(int64_t start_ns, int64_t duration_ns)
{
    return start_ns >= 0 && duration_ns >= 0 &&
           (uint64_t)start_ns + (uint64_t)duration_ns <= CAPTURE_MAX_TIME_NS;
}

void profile_add(struct profile *profile, struct event *event, int64_t start_ns,
                 int64_t duration_ns)
{
    if (!is_possible(start_ns, duration_ns) ||
        (event->kind == EVENT_GPU_OP && event->gpu.device >= MAX_DEVICES)) {
        profile->losses[LOSS_UNUSABLE]++;
        return;
    }
    event->period = (struct period){(uint64_t)start_ns, (uint64_t)(start_ns + duration_ns)};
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
    if (is_possible(start_ns, duration_ns)) {
        track->events++;
        track->annotations += event->kind == EVENT_ANNOTATION;
        track->roles[event->role]++;
    }
    event->host.track = (uint32_t)(track - profile->tracks.items);
    profile_add(profile, event, start_ns, duration_ns);
}
