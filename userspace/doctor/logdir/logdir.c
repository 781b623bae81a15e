// SPDX-License-Identifier: BSD-2-Clause
/* Searches a log directory as the viewer would, and lists its flaws. */
#include "doctor/logdir/logdir.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <libgen.h>

#include "base/clock.h"
#include "base/cursor.h"
#include "base/files.h"
#include "base/text.h"
#include "capture/run_directory.h"
#include "export/xspace/event_file.h"
#include "formats/capture.h"

/* A link may lead to a huge data set, so the search behind each link is limited. */
#define MAX_ENTRIES_BEHIND_LINK 10000
#define MAX_XSPACE_FIELDS 100000
#define WIRE_LENGTH_DELIMITED 2

DEFINE_GUARD(FTS *, fts_close)

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

/* Like the viewer's search, follows no symbolic link except `path` itself. */
static FTS *open_tree(const char *path)
{
    return fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR,
                    by_name);
}

static char *parent_of(const char *path)
{
    AUTO_FREE char *copy = copy_string(path);

    return copy_string(dirname(copy));
}

/* Whether PATH/BELOW is a directory. `below` may be empty. */
static bool is_directory(const char *path, const char *below)
{
    AUTO_FREE char *joined = format_string("%s/%s", path, below);
    struct stat status;

    return stat(joined, &status) == 0 && S_ISDIR(status.st_mode);
}

static bool is_sessions_directory(const char *path)
{
    return strcmp(path, RUN_SESSIONS) == 0 || ends_with(path, "/" RUN_SESSIONS);
}

static bool is_session(const char *path)
{
    AUTO_FREE char *parent = parent_of(path);

    return is_sessions_directory(parent);
}

static bool is_xspace(const char *path)
{
    return ends_with(path, XSPACE_SUFFIX) || ends_with(path, ".xplane.riegeli");
}

static void add_flaw(struct logdir *logdir, enum flaw_kind kind, const char *path,
                     const char *detail)
{
    vector_push(&logdir->flaws,
                (struct flaw){.kind = kind, .path = copy_string(path), .detail = detail});
}

/*
 * Describes the damage to an XSpace, or returns NULL. Every top-level field states its length, so
 * truncation shows without parsing the fields.
 */
static const char *xspace_damage(int fd, uint64_t size)
{
    if (!size)
        return "zero bytes";
    if (size > INT32_MAX)
        return "over protobuf's limit of 2 GiB";
    for (uint64_t offset = 0, fields = 0; offset < size && fields < MAX_XSPACE_FIELDS; fields++) {
        uint8_t head[2 * VARINT_MAX_BYTES];
        size_t head_size = min_u64(sizeof(head), size - offset);

        if (!read_all_at(fd, offset, head_size, head))
            return "cannot be read";
        struct cursor cursor = cursor_over(head, head_size);
        uint64_t tag = cursor_varint(&cursor), length = cursor_varint(&cursor);
        uint64_t wire_type = tag & 7, field_number = tag >> 3;

        if (wire_type != WIRE_LENGTH_DELIMITED || !field_number)
            return offset ? "damaged" : "not an XSpace";
        offset += head_size - cursor_left(&cursor);
        if (cursor.failed || length > size - offset)
            return "cut short";
        offset += length;
    }
    return NULL;
}

static bool examine_xspace(struct logdir *logdir, const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0) {
        add_flaw(logdir, errno == EACCES ? FLAW_UNREADABLE : FLAW_DAMAGED, path,
                 strerrordesc_np(errno));
        return false;
    }
    const char *damage = NULL;

    if (!S_ISREG(status.st_mode))
        damage = "not a file";
    else if (ends_with(path, XSPACE_SUFFIX))
        damage = xspace_damage(fd, (uint64_t)status.st_size);
    if (damage)
        add_flaw(logdir, FLAW_DAMAGED, path, damage);
    return !damage;
}

static void examine_capture(struct logdir *logdir, const char *path)
{
    AUTO_FREE char *xspace = run_xspace_path(path);
    struct stat status;

    if (lstat(xspace, &status) < 0)
        add_flaw(logdir, run_is_recording(path) ? FLAW_RECORDING : FLAW_NOT_EXPORTED, path, NULL);
}

static void examine_session(struct logdir *logdir, const char *real_logdir, const char *path)
{
    const char *below = path + strlen(logdir->path);
    const char *name_problem = run_name_problem(real_logdir, below + (*below == '/'));
    AUTO_FREE char *valid = text_as_utf8(below);
    size_t xspaces = 0, valid_xspaces = 0, captures = 0;

    logdir->sessions++;
    logdir->has_unlistable_name |= strcmp(valid, below) != 0;
    if (name_problem)
        add_flaw(logdir, FLAW_BAD_NAME, path, name_problem);
    if (access(path, R_OK | X_OK) < 0) {
        add_flaw(logdir, FLAW_UNREADABLE, path, strerrordesc_np(errno));
        return;
    }
    /*
     * Call fts_open only after the access check, because glibc leaks memory if fts_close comes
     * before any fts_read.
     */
    CLEANUP(fts_close_indirect) FTS *tree = open_tree(path);

    for (FTSENT *entry; tree && (entry = fts_read(tree));) {
        if (entry->fts_level == FTS_ROOTLEVEL || entry->fts_info == FTS_DP)
            continue;
        fts_set(tree, entry, FTS_SKIP);
        if (is_xspace(entry->fts_name)) {
            xspaces++;
            if (examine_xspace(logdir, entry->fts_path))
                valid_xspaces++;
        } else if (ends_with(entry->fts_name, CAPTURE_SUFFIX)) {
            captures++;
            examine_capture(logdir, entry->fts_path);
        }
    }
    if (!xspaces && !captures)
        add_flaw(logdir, FLAW_EMPTY_SESSION, path, NULL);
    else if (access(path, W_OK) < 0)
        add_flaw(logdir, FLAW_UNWRITABLE, path, strerrordesc_np(errno));
    else if (valid_xspaces && !name_problem)
        logdir->valid_sessions++;
}

static bool leads_to_sessions(const char *link)
{
    CLEANUP(fts_close_indirect) FTS *tree = open_tree(link);
    size_t entries = 0;

    for (FTSENT *entry; tree && entries++ < MAX_ENTRIES_BEHIND_LINK && (entry = fts_read(tree));)
        if (entry->fts_info == FTS_D && is_session(entry->fts_path))
            return true;
    return false;
}

static void examine_link(struct logdir *logdir, const char *real_logdir, const char *link)
{
    AUTO_FREE char *target = realpath(link, NULL), *inside = format_string("%s/", real_logdir);

    if (!target) {
        if (is_session(link) || is_sessions_directory(link))
            add_flaw(logdir, FLAW_LINKED, link, "its target is missing");
    } else if (!is_directory(target, "") || strcmp(target, real_logdir) == 0) {
        return;
    } else if (starts_with(target, inside)) {
        /*
         * The search reaches this target anyway, so the link matters only if it is itself a
         * session.
         */
        if (is_session(link))
            examine_session(logdir, real_logdir, link);
    } else if (leads_to_sessions(link)) {
        add_flaw(logdir, FLAW_LINKED, link, NULL);
    }
}

static void examine_entry(struct logdir *logdir, const char *real_logdir, const FTSENT *entry)
{
    const char *path = entry->fts_path;

    if (entry->fts_info == FTS_D && is_session(path)) {
        examine_session(logdir, real_logdir, path);
    } else if (entry->fts_info == FTS_DP && is_sessions_directory(path)) {
        AUTO_FREE char *plugins = parent_of(path), *run = parent_of(plugins);
        /* search() stored the number of sessions found before this directory in fts_number. */
        bool has_sessions = logdir->sessions > (size_t)entry->fts_number;

        if (has_sessions && !event_file_exists(run))
            add_flaw(logdir, FLAW_NO_EVENT_FILE, run, NULL);
    } else if (entry->fts_info == FTS_SL) {
        examine_link(logdir, real_logdir, path);
    } else if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_NS) {
        add_flaw(logdir, FLAW_UNREADABLE, path, strerrordesc_np(entry->fts_errno));
    } else if (entry->fts_info == FTS_F && is_xspace(path)) {
        add_flaw(logdir, FLAW_MISPLACED, path, NULL);
    } else if (entry->fts_info == FTS_F && strstr(entry->fts_name, "tfevents")) {
        if (!ends_with(path, ".profile-empty"))
            logdir->event_files++;
    }
}

static void search(struct logdir *logdir, const char *real_logdir)
{
    CLEANUP(fts_close_indirect) FTS *tree = open_tree(logdir->path);

    for (FTSENT *entry; tree && (entry = fts_read(tree));) {
        if (entry->fts_level > FTS_ROOTLEVEL)
            logdir->entries++;
        examine_entry(logdir, real_logdir, entry);
        if (entry->fts_info != FTS_D)
            continue;
        /* The post-order visit compares this count to learn whether the directory held sessions. */
        entry->fts_number = (long)logdir->sessions;
        if (is_session(entry->fts_path))
            fts_set(tree, entry, FTS_SKIP);
    }
}

/*
 * Returns the log directory above `path` if `path` is plugins, plugins/profile, a session, or a
 * file in a session. Otherwise returns NULL.
 */
static char *above_plugins(const char *path)
{
    AUTO_FREE char *at =
        is_directory(path, "profile") ? format_string("%s/profile", path) : copy_string(path);

    for (int level = 0; level < 3; level++) {
        AUTO_FREE char *parent = parent_of(at);

        if (is_sessions_directory(at))
            return parent_of(parent);
        replace_string(&at, parent);
    }
    return NULL;
}

char *logdir_above(const char *path)
{
    AUTO_FREE char *absolute = realpath(path, NULL);

    if (!absolute || is_directory(path, RUN_SESSIONS))
        return NULL;
    /* Prefer the path as given, unless it has ".." or starts below `plugins`. */
    char *above = strstr(path, "..") ? NULL : above_plugins(path);

    return above ?: above_plugins(absolute);
}

/*
 * Keras writes its events into train/ and validation/, and its profiles beside those directories.
 */
static char *above_keras_events(const char *path)
{
    AUTO_FREE char *absolute = realpath(path, NULL);
    bool is_keras = absolute && is_listed(" train validation ", strrchr(absolute, '/') + 1) &&
                    !is_directory(path, RUN_SESSIONS) && is_directory(path, "../" RUN_SESSIONS);

    return is_keras ? parent_of(absolute) : NULL;
}

/*
 * Returns the directory that the viewer should be given, or NULL if `given` is an unrelated file.
 */
static char *choose_path(const char *given)
{
    char *above = logdir_above(given);

    if (!above)
        above = above_keras_events(given);
    if (above)
        return above;
    if (is_directory(given, ""))
        return copy_string(given);
    bool is_profile_file =
        strstr(given, "tfevents") || is_xspace(given) || ends_with(given, CAPTURE_SUFFIX);

    return is_profile_file ? parent_of(given) : NULL;
}

static void search_if_readable(struct logdir *logdir)
{
    AUTO_FREE char *real_logdir = realpath(logdir->path, NULL);

    if (!real_logdir || access(real_logdir, R_OK | X_OK) < 0)
        logdir->error = error_remedy(error_system(errno, "cannot read %s", logdir->path),
                                     "run this, and the viewer, as its owner");
    else
        search(logdir, real_logdir);
    if (logdir->has_unlistable_name)
        logdir->valid_sessions = 0;
}

void logdir_init(struct logdir *logdir, const char *given)
{
    *logdir = (struct logdir){.given = run_expand_logdir(given), .error = run_check_path(given)};
    if (logdir->error)
        return;
    if (access(logdir->given, F_OK) < 0) {
        logdir->error = error_remedy(error_system(errno, "cannot open %s", logdir->given),
                                     "name the directory that the profiler was given; a relative "
                                     "one is under the job's working directory");
        return;
    }
    logdir->path = choose_path(logdir->given);
    if (!logdir->path) {
        logdir->error = error_new("%s is not a directory (name a log directory)", logdir->given);
        return;
    }
    search_if_readable(logdir);
    logdir->is_too_deep = strcmp(logdir->given, logdir->path) != 0;
}

void logdir_deinit(struct logdir *logdir)
{
    vector_for_each (flaw, &logdir->flaws)
        free(flaw->path);
    vector_deinit(&logdir->flaws);
    error_destroy_indirect(&logdir->error);
    free(logdir->given);
    free(logdir->path);
}
