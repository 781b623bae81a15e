// SPDX-License-Identifier: BSD-2-Clause
/* Searches directories and archives for profiles, and picks each one's parser by content. */
#include "import/profile_set.h"

#include <dirent.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "base/text.h"
#include "capture/run_directory.h"
#include "import/input/json.h"
#include "import/torch_trace.h"
#include "import/xplane_trace.h"

#define COMPRESSION_SUFFIXES "*(.gz|.zst|.zstd|.xz|.bz2)"
#define XSPACE_NAMES "*.xplane.pb" COMPRESSION_SUFFIXES
#define JSON_NAMES "*.json" COMPRESSION_SUFFIXES
#define ARCHIVE_NAMES "*.@(zip|tar|tgz|txz|tzst|tbz|tbz2)" COMPRESSION_SUFFIXES

struct error *profile_set_init(struct profile_set *set)
{
    *set = (struct profile_set){0};
    return event_store_init(&set->store);
}

void profile_set_deinit(struct profile_set *set)
{
    vector_for_each (profile, &set->profiles)
        profile_deinit(profile);
    vector_deinit(&set->profiles);
    vector_deinit(&set->skipped);
    string_pool_deinit(&set->paths);
    event_store_deinit(&set->store);
}

/* Hidden files never match, because macOS adds a ._NAME for each file. */
static bool name_matches(const char *pattern, const char *name)
{
    return *name != '.' && strlen(name) <= NAME_MAX &&
           fnmatch(pattern, name, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

static bool wants_member(const char *path)
{
    const char *name = basename(path);

    return name_matches(XSPACE_NAMES, name) || name_matches(JSON_NAMES, name) ||
           name_matches(ARCHIVE_NAMES, name);
}

/* Files that users are likely to pass by mistake. */
static const struct {
    const char *magic;
    const char *explanation;
} common_mistakes[] = {
    {CAPTURE_MAGIC,
     "this is a stallplane capture already (give `stallplane report` the plain file)"},
    {"\xff\xfe", "the text is UTF-16 (convert it with `iconv -f UTF-16 -t UTF-8`)"},
    {"\xfe\xff", "the text is UTF-16 (convert it with `iconv -f UTF-16 -t UTF-8`)"},
};

static struct error *parse_by_format(struct profile *profile, struct input_file *input)
{
    const char *explanation = "this is not torch.profiler's JSON, or the .xplane.pb of TensorFlow "
                              "or JAX (name one of those)";

    if (json_detect(input))
        return torch_trace_read(profile, input);
    if (xplane_detect(input))
        return xplane_trace_read(profile, input);
    for (size_t i = 0; i < ARRAY_LENGTH(common_mistakes); i++)
        if (starts_with(input->at, common_mistakes[i].magic))
            explanation = common_mistakes[i].explanation;
    input_file_fail(input, 0, "%s", explanation);
    return take(input->error);
}

static struct error *add_base_time(struct profile *profile)
{
    if (profile->base_ns > CAPTURE_MAX_TIME_NS - profile->period.end_ns)
        return error_new("its times lie beyond the year 2116 (export the trace again)");
    profile->period.start_ns += profile->base_ns;
    profile->period.end_ns += profile->base_ns;
    return NULL;
}

static struct error *parse_profile(struct profile *profile, const struct unpacked_file *content)
{
    CLEANUP(input_file_deinit) struct input_file input;
    struct error *error = input_file_init(&input, content);

    if (error)
        return error;
    error = parse_by_format(profile, &input);
    if (error)
        return error;
    error = add_base_time(profile);
    if (error)
        return error;
    return event_store_finish_file(profile->store, &profile->batches);
}

struct read_context {
    struct profile_set *set;
    bool is_in_directory;
};

static struct error *read_content(void *context, const struct unpacked_file *content)
{
    const struct read_context *reading = context;
    struct profile_set *set = reading->set;
    const char *path = intern(&set->paths, content->path);
    uint64_t dropped_before = set->store.dropped_names;
    struct profile profile;

    profile_init(&profile, path, &set->store);
    struct error *error = parse_profile(&profile, content);

    /* Events that a rejected file left behind must not become part of the next profile. */
    set->store.unsorted.count = 0;
    profile.losses[LOSS_OVER_LIMIT] += set->store.dropped_names - dropped_before;

    if (!error) {
        vector_push(&set->profiles, profile);
        return NULL;
    }
    profile_deinit(&profile);
    bool was_named_by_user = !content->is_member && !reading->is_in_directory;

    if (!profile.is_other_json || was_named_by_user)
        return error;
    error_destroy(error);
    vector_push(&set->skipped, path);
    return NULL;
}

static struct error *read_file(struct profile_set *set, const char *path, bool is_in_directory)
{
    struct read_context reading = {.set = set, .is_in_directory = is_in_directory};

    intern_id(&set->paths, path);
    return unpack_each(path, &(struct unpack_visitor){.wants_member = wants_member,
                                                      .visit = read_content,
                                                      .context = &reading});
}

typedef VECTOR(char *) path_list;

static void path_list_deinit(path_list *paths)
{
    vector_for_each (path, paths)
        free(*path);
    vector_deinit(paths);
}

static void list_directory(const char *directory, const char *pattern, path_list *paths)
{
    struct dirent **entries = NULL;
    int count = scandir(directory, &entries, NULL, versionsort);

    for (int i = 0; i < count; i++) {
        if (name_matches(pattern, entries[i]->d_name))
            vector_push(paths, format_string("%s/%s", directory, entries[i]->d_name));
        free(entries[i]);
    }
    free(entries);
}

static void list_profiles(const char *directory, path_list *paths)
{
    AUTO_FREE char *sessions_path = format_string("%s/" RUN_SESSIONS, directory);
    CLEANUP(path_list_deinit) path_list sessions = {0};

    /* JAX writes each profile in both formats. Prefer the XSpace. */
    list_directory(directory, XSPACE_NAMES, paths);
    if (!paths->count)
        list_directory(directory, JSON_NAMES, paths);
    /* If this is a log directory of TensorFlow or JAX, use its newest session. */
    list_directory(sessions_path, "*", &sessions);
    for (size_t i = sessions.count; i-- && !paths->count;)
        list_directory(sessions.items[i], XSPACE_NAMES, paths);
}

bool directory_has_profiles(const char *path)
{
    CLEANUP(path_list_deinit) path_list paths = {0};

    list_profiles(path, &paths);
    return paths.count > 0;
}

static struct error *read_directory(struct profile_set *set, const char *directory)
{
    CLEANUP(path_list_deinit) path_list paths = {0};

    list_profiles(directory, &paths);
    vector_for_each (path, &paths) {
        struct error *error = read_file(set, *path, true);

        if (error)
            return error;
    }
    return NULL;
}

struct error *profile_set_add(struct profile_set *set, const char *path)
{
    struct stat status;
    bool is_directory =
        strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISDIR(status.st_mode);
    size_t count_before = set->profiles.count;
    struct error *error = is_directory ? read_directory(set, path) : read_file(set, path, false);

    while (error && set->profiles.count > count_before)
        profile_deinit(&set->profiles.items[--set->profiles.count]);
    if (error || set->profiles.count > count_before)
        return error;
    return error_new("%s: it is %s with no trace (one is named *.json or *.xplane.pb, perhaps with "
                     "a suffix such as .gz, and is from torch.profiler, TensorFlow or JAX)",
                     path, is_directory ? "a directory" : "an archive");
}
