// SPDX-License-Identifier: BSD-2-Clause
/* Names, commits and prunes the saved runs. */
#include "daemon/runs/saved_runs.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <fts.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/text.h"
#include "base/vector.h"
#include "capture/run_directory.h"
#include "daemon/core/log.h"
#include "daemon/core/state_directory.h"
#include "formats/capture.h"

#define RUNS "runs"
#define DRAFTS ".drafts" /* holds a directory for each host */
#define TIME_FORMAT "%Y%m%dT%H%M%SZ"
/* Only runs whose names match this pattern are pruned, so a user can keep a run by renaming it. */
#define RUN_NAME_PATTERN                                                                           \
    "[0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9]T[0-9][0-9][0-9][0-9][0-9][0-9]Z-*-*[0-9]"
#define BLOCK_BYTES 512

DEFINE_GUARD(FTS *, fts_close)

struct stored_run {
    char name[RUN_NAME_BYTES];
    char host[NAME_MAX + 1]; /* from the name of the run's capture */
    uint64_t written_ns;
    uint64_t size_bytes;
};

char *saved_run_path(const char *state_directory, const char *name)
{
    return format_string("%s/" RUNS "/%s", state_directory, name);
}

char *saved_run_draft_path(const char *state_directory, const char *name)
{
    AUTO_FREE char *host = run_host_name();

    return format_string("%s/" DRAFTS "/%s/%s", state_directory, host, name);
}

void saved_run_name(enum capture_reason reason, uint32_t pid, char name[RUN_NAME_BYTES])
{
    time_t now = time(NULL);
    size_t length = strftime(name, RUN_NAME_BYTES, TIME_FORMAT, gmtime_r(&now, &(struct tm){0}));

    snprintf(name + length, RUN_NAME_BYTES - length, "-%s-%u", capture_reason_name(reason), pid);
}

/*
 * Visits a tree, each directory after its contents, without following links. Returns the first
 * errno, or 0.
 */
static int walk(const char *path, int (*visit)(void *context, const FTSENT *entry), void *context)
{
    CLEANUP(fts_close_indirect)
    FTS *tree =
        fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
    int failure = tree ? 0 : errno;

    for (const FTSENT *entry; tree && (entry = fts_read(tree));) {
        if (entry->fts_info == FTS_D)
            continue;
        int result = entry->fts_errno ? entry->fts_errno : visit(context, entry);

        if (!failure)
            failure = result;
    }
    return failure;
}

static int sync_path(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);

    return fd < 0 || fsync(fd) < 0 ? errno : 0;
}

static int sync_entry(void *context, const FTSENT *entry)
{
    return sync_path(entry->fts_path);
}

static int remove_entry(void *context, const FTSENT *entry)
{
    return remove(entry->fts_path) < 0 ? errno : 0;
}

static int measure_entry(void *context, const FTSENT *entry)
{
    struct stored_run *run = context;

    run->size_bytes += (uint64_t)entry->fts_statp->st_blocks * BLOCK_BYTES;
    if (ends_with(entry->fts_name, CAPTURE_SUFFIX))
        snprintf(run->host, sizeof(run->host), "%.*s",
                 (int)(entry->fts_namelen - strlen(CAPTURE_SUFFIX)), entry->fts_name);
    if (entry->fts_level == FTS_ROOTLEVEL) {
        struct tm written = {0};

        /*
         * Use the time in the name, since a viewer that writes a cache into the run changes the
         * directory's mtime.
         */
        strptime(run->name, TIME_FORMAT, &written);
        run->written_ns = (uint64_t)timegm(&written) * SECOND;
    }
    return 0;
}

struct error *saved_run_commit(const char *state_directory, const char *name)
{
    AUTO_FREE char *draft = saved_run_draft_path(state_directory, name);
    AUTO_FREE char *path = saved_run_path(state_directory, name);
    AUTO_FREE char *runs = saved_run_path(state_directory, "");
    int failure = walk(draft, sync_entry, NULL);

    mkdir(runs, S_IRWXU);
    if (!failure)
        failure = rename(draft, path) < 0 ? errno : sync_path(runs);
    return failure ? output_error(failure, "save", path) : NULL;
}

static bool delete_run(const char *state_directory, const struct stored_run *run, const char *why)
{
    AUTO_FREE char *path = saved_run_path(state_directory, run->name);
    AUTO_FREE char *host = run_host_name();
    AUTO_FREE char *drafts = format_string("%s/" DRAFTS, state_directory);
    AUTO_FREE char *trash = format_string("%s/%s", drafts, host);

    mkdir(drafts, S_IRWXU);
    /* On a full disk even the rename may fail. The run is then deleted in place. */
    int failure = walk(rename(path, trash) == 0 ? trash : path, remove_entry, NULL);

    if (failure)
        log_error(LOG_ERR, error_system(failure, "cannot delete %s", path));
    else
        log_line(LOG_INFO, "deleted %s: %s", path, why);
    return !failure;
}

static int compare_names(const void *left, const void *right)
{
    const struct stored_run *a = left, *b = right;

    return strcmp(a->name, b->name);
}

static bool is_scheduled(const struct stored_run *run)
{
    return strstr(run->name, capture_reason_name(REASON_SCHEDULE)) != NULL;
}

/*
 * Scheduled runs are deleted before all others, and within each kind the oldest goes first.
 * Otherwise a week of healthy runs would push out the run of an incident.
 */
static int compare_deletion_order(const void *left, const void *right)
{
    if (is_scheduled(left) != is_scheduled(right))
        return is_scheduled(left) ? -1 : 1;
    return compare_names(left, right);
}

static void delete_drafts(const char *state_directory)
{
    AUTO_FREE char *drafts = format_string("%s/" DRAFTS, state_directory);
    AUTO_CLOSEDIR DIR *directory = opendir(drafts);

    for (const struct dirent *entry; directory && (entry = readdir(directory));) {
        AUTO_FREE char *path = format_string("%s/%s", drafts, entry->d_name);

        if (!is_listed(" . .. ", entry->d_name) &&
            !state_is_shared_with(state_directory, entry->d_name))
            walk(path, remove_entry, NULL);
    }
}

uint64_t saved_runs_prune(const struct storage_settings *settings)
{
    AUTO_FREE char *parent = saved_run_path(settings->directory, "");
    AUTO_CLOSEDIR DIR *directory = opendir(parent);
    VECTOR(struct stored_run) runs = {0};
    uint64_t total_bytes = 0, now_ns = clock_ns(CLOCK_REALTIME);

    delete_drafts(settings->directory);
    for (const struct dirent *entry; directory && (entry = readdir(directory));) {
        struct stored_run run = {0};

        if (strlen(entry->d_name) >= sizeof(run.name) ||
            fnmatch(RUN_NAME_PATTERN, entry->d_name, 0) != 0)
            continue;
        memcpy(run.name, entry->d_name, strlen(entry->d_name));
        AUTO_FREE char *path = saved_run_path(settings->directory, run.name);

        walk(path, measure_entry, &run);
        if (state_is_shared_with(settings->directory, run.host))
            continue;
        total_bytes += run.size_bytes;
        vector_push(&runs, run);
    }
    vector_sort(&runs, compare_names);
    if (runs.count) /* the newest run stays last, and is never deleted for the size limit */
        qsort(runs.items, runs.count - 1, sizeof(*runs.items), compare_deletion_order);
    vector_for_each (run, &runs) {
        bool is_old = sub_sat(now_ns, run->written_ns) > settings->runs_ns;
        bool is_over_size = total_bytes > settings->runs_bytes && run != vector_last(&runs);

        if ((is_old || is_over_size) &&
            delete_run(settings->directory, run, is_old ? "older than max_age" : "over max_size"))
            total_bytes -= run->size_bytes;
    }
    vector_deinit(&runs);
    return total_bytes;
}
