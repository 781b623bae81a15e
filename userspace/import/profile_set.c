// SPDX-License-Identifier: BSD-2-Clause
#include "import/profile_set.h"

#include <dirent.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "capture/run_directory.h"

#define COMPRESSED "*(.gz|.zst|.zstd|.xz|.bz2)"
#define XSPACE_NAMES "*.xplane.pb" COMPRESSED
#define JSON_NAMES "*.json" COMPRESSED
#define ARCHIVE_NAMES "*.@(zip|tar|tgz|txz|tzst|tbz|tbz2)" COMPRESSED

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

/* macOS adds a hidden ._NAME for each file. */
static bool is_named(const char *pattern, const char *name)
{
    return *name != '.' && strlen(name) <= NAME_MAX &&
           fnmatch(pattern, name, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

static bool wants_member(const char *path)
{
    const char *name = basename(path);

    return is_named(XSPACE_NAMES, name) || is_named(JSON_NAMES, name) ||
           is_named(ARCHIVE_NAMES, name);
}

struct reading {
    struct profile_set *set;
    bool is_in_directory;
};

static struct error *read_content(void *context, const struct unpacked *content)
{
    const struct reading *reading = context;
    struct profile_set *set = reading->set;
    const char *path = intern(&set->paths, content->path);
    struct profile profile;
    struct error *error = profile_read(&profile, path, content, &set->store);

    if (!error) {
        vector_push(&set->profiles, profile);
        return NULL;
    }
    profile_deinit(&profile);
    if (!profile.is_other_json || !(content->is_member || reading->is_in_directory))
        return error;
    error_destroy(error);
    vector_push(&set->skipped, path);
    return NULL;
}

static struct error *read_file(struct profile_set *set, const char *path, bool is_in_directory)
{
    struct reading reading = {.set = set, .is_in_directory = is_in_directory};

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
        if (is_named(pattern, entries[i]->d_name))
            vector_push(paths, format_string("%s/%s", directory, entries[i]->d_name));
        free(entries[i]);
    }
    free(entries);
}

static void list_profiles(const char *directory, path_list *paths)
{
    AUTO_FREE char *sessions_path = format_string("%s/" RUN_SESSIONS, directory);
    CLEANUP(path_list_deinit) path_list sessions = {0};

    /* JAX writes each profile in both forms, and the XSpace is the one to read. */
    list_directory(directory, XSPACE_NAMES, paths);
    if (!paths->count)
        list_directory(directory, JSON_NAMES, paths);
    /* In the log directory of TensorFlow or JAX, the newest session. */
    list_directory(sessions_path, "*", &sessions);
    for (size_t i = sessions.count; i-- && !paths->count;)
        list_directory(sessions.items[i], XSPACE_NAMES, paths);
}

bool directory_has_profiles(const char *path)
{
    CLEANUP(path_list_deinit) path_list paths = {0};

    list_profiles(path, &paths);
    return paths.count;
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
    size_t known = set->profiles.count;
    struct error *error = is_directory ? read_directory(set, path) : read_file(set, path, false);

    while (error && set->profiles.count > known)
        profile_deinit(&set->profiles.items[--set->profiles.count]);
    if (error || set->profiles.count > known)
        return error;
    return error_new("%s: it is %s with no trace (one is named *.json or *.xplane.pb, perhaps with "
                     "a suffix such as .gz, and is from torch.profiler, TensorFlow or JAX)",
                     path, is_directory ? "a directory" : "an archive");
}
