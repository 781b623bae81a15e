// SPDX-License-Identifier: BSD-2-Clause
/* Checks log directories, creates sessions and their captures, and finds them again. */
#include "capture/run_directory.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <glob.h>
#include <inttypes.h>
#include <libgen.h>
#include <pwd.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <time.h>

#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "capture/launch.h"
#include "formats/capture.h"

#define SESSION_NAME_FORMAT "%Y_%m_%d_%H_%M_%S"
#define LAUNCH_LINKS ".stallplane-launches"
/*
 * A task may join a session up to this long after another task did, or while any task is still
 * recording there.
 */
#define JOIN_TIMEOUT_S 60
#define MAX_JOIN_ATTEMPTS 8
/*
 * A capture has this lock while it is being recorded. The lock covers only one byte, far past the
 * end of the file, because SMB would keep readers out of a locked range.
 */
#define RECORDING_LOCK                                                                             \
    (&(struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = INT64_MAX - 1, .l_len = 1})

static bool is_url(const char *path)
{
    size_t length =
        strspn(path, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+.-");
    AUTO_FREE char *scheme = format_string("%.*s", (int)length, path);

    /* pathlib turns gs://bucket into gs:/bucket. */
    return isalpha((unsigned char)*path) &&
           (starts_with(path + length, "://") ||
            (starts_with(path + length, ":/") &&
             is_listed(" gs gcs s3 s3a az abfs abfss hdfs http https file ", scheme)));
}

/*
 * Returns the user whose home ~ means, or NULL if $HOME is right. Under sudo, $HOME is the
 * superuser's, and a job that a scheduler started may have no $HOME.
 */
static const struct passwd *home_user_override(void)
{
    const char *home = getenv("HOME"), *sudo_uid = getenv("SUDO_UID");
    uint64_t uid;

    if (geteuid() == 0 && sudo_uid && parse_unsigned(sudo_uid, &uid) && uid)
        return getpwuid((uid_t)uid);
    return home && *home ? NULL : getpwuid(getuid());
}

/*
 * Returns the home directory for a path that begins with ~ or ~user, as a new string. Returns NULL
 * for any other path, and for an unknown user.
 */
static char *home_of(const char *path)
{
    if (*path != '~')
        return NULL;
    AUTO_FREE char *tilde = format_string("%.*s", (int)strcspn(path, "/"), path);
    const struct passwd *user = tilde[1] ? NULL : home_user_override();
    CLEANUP(globfree) glob_t found = {0};

    if (user)
        return copy_string(user->pw_dir);
    if (glob(tilde, GLOB_TILDE_CHECK | GLOB_NOESCAPE, NULL, &found) != 0)
        return NULL;
    return copy_string(found.gl_pathv[0]);
}

char *run_expand_logdir(const char *logdir)
{
    if (is_url(logdir))
        return copy_string(logdir);
    AUTO_FREE char *home = home_of(logdir);
    char *path = home ? format_string("%s%s", home, strchrnul(logdir, '/')) : copy_string(logdir);
    char *end = path;

    for (const char *at = path; *at; at++) {
        bool is_repeated = *at == '/' && at[1] == '/';
        bool is_trailing = *at == '/' && !at[1] && end != path;

        if (!is_repeated && !is_trailing)
            *end++ = *at;
    }
    *end = '\0';
    return path;
}

struct error *run_check_path(const char *path)
{
    if (!*path)
        return error_new("the path is empty (write . for the current directory)");
    if (is_url(path))
        return error_new("cannot use %s, which is a URL (use a local path, and copy to or "
                         "from it)",
                         path);
    AUTO_FREE char *home = home_of(path);

    if (*path == '~' && !home)
        return error_new("cannot find the home directory %.*s (check the user's name, or begin "
                         "with ./ if the ~ is part of the name)",
                         (int)strcspn(path, "/"), path);
    return NULL;
}

static bool has_drive_letter(const char *path)
{
    for (const char *at = path; *at; at++)
        if ((at == path || at[-1] == '/') && isalpha((unsigned char)*at) && at[1] == ':')
            return true;
    return false;
}

/* tests/offline/test_log_directories.py checks these rules against the real viewers. */
const char *run_name_problem(const char *logdir, const char *below)
{
    AUTO_FREE char *path = format_string("%s/%s", logdir, below), *valid = text_as_utf8(path);
    const char *bracket = strchr(path, '[');

    if (strcmp(path, valid) != 0)
        return "XProf cannot open a path that is not valid UTF-8";
    if (strstr(path, "**"))
        return "XProf treats ** in a path as a glob pattern, and shows no data";
    if (bracket && bracket[1] && strchr(bracket + 2, ']'))
        return "XProf treats [ ] in a path as a glob pattern, and shows no data";
    if (strchr(below, '\\'))
        return "XProf skips a name with a backslash when it searches from above";
    if (has_drive_letter(below))
        return "XProf skips a name that begins like C: when it searches from above";
    return NULL;
}

char *run_logdir_warning(const char *logdir)
{
    AUTO_FREE char *path = run_expand_logdir(logdir);
    AUTO_FREE char *absolute = realpath(path, NULL), *current_directory = realpath(".", NULL);

    /* The viewer resolves the path, so the names of its parent directories are checked too. */
    if (!absolute)
        absolute = format_string("%s/%s",
                                 *path != '/' && current_directory ? current_directory : "", path);
    const char *problem = run_name_problem(absolute, "") ?: run_name_problem("", path);
    AUTO_FREE char *normalized = run_expand_logdir(absolute),
                   *shown = text_for_terminal(normalized);

    if (!problem)
        return NULL;
    return format_string("%s: %s (rename it, or copy the recording elsewhere)", shown, problem);
}

char *run_host_name(void)
{
    struct utsname system = {0};

    uname(&system);
    for (char *at = system.nodename; *at; at++)
        if (*at <= ' ' || *at > '~' || strchr(":,/", *at))
            *at = '_';
    return copy_string(system.nodename[0] ? system.nodename : "localhost");
}

/* Parses the local time in a session's name as if it were UTC. Returns 0 for any other name. */
static time_t time_in_name(const char *name)
{
    struct tm fields = {0};

    return strptime(name, SESSION_NAME_FORMAT, &fields) ? timegm(&fields) : 0;
}

static time_t latest_session_time(const char *sessions)
{
    AUTO_CLOSEDIR DIR *directory = opendir(sessions);
    time_t latest = 0;

    for (struct dirent *entry; directory && (entry = readdir(directory));) {
        time_t name_time = time_in_name(entry->d_name);

        latest = name_time > latest ? name_time : latest;
    }
    return latest;
}

/* A new session's name must sort last, even if the clock has been set back. */
static struct error *make_session(const char *sessions, char **path)
{
    time_t latest = latest_session_time(sessions);
    struct timespec now;
    struct tm fields;
    char name[64];

    clock_gettime(CLOCK_REALTIME, &now);
    time_t second = timegm(localtime_r(&now.tv_sec, &fields));

    second = second >= latest ? second : latest + 1;
    strftime(name, sizeof(name), SESSION_NAME_FORMAT, gmtime_r(&second, &fields));
    /* A suffix of microseconds orders sessions within the same second, and rarely collides. */
    long microsecond = now.tv_nsec / 1000;

    for (bool omits_suffix = second > latest;; omits_suffix = false) {
        free(*path);
        *path = omits_suffix ? format_string("%s/%s", sessions, name)
                             : format_string("%s/%s_%06ld", sessions, name, microsecond++);
        if (mkdir(*path, 0777) == 0)
            return NULL;
        if (errno != EEXIST)
            return output_error(errno, "create", *path);
    }
}

struct error *run_create_session(const char *logdir, char **session)
{
    AUTO_FREE char *expanded = run_expand_logdir(logdir);
    AUTO_FREE char *sessions =
        format_string("%s%s" RUN_SESSIONS, expanded, ends_with(expanded, "/") ? "" : "/");
    struct error *error = run_check_path(logdir);

    if (error)
        return error;
    error = make_directories(sessions);
    if (error)
        return error;
    return make_session(sessions, session);
}

/* Creates and locks a capture. Returns -1 and sets errno on failure. */
static int create_capture(const char *path)
{
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd >= 0)
        fcntl(fd, F_OFD_SETLK, RECORDING_LOCK); /* best effort: some file systems have no locks */
    return fd;
}

static struct error *create_in_new_session(const char *logdir, const char *name,
                                           char **capture_path, int *capture_fd)
{
    AUTO_FREE char *session = NULL;
    struct error *error = run_create_session(logdir, &session);

    if (error)
        return error;
    AUTO_FREE char *path = format_string("%s/%s", session, name);

    *capture_fd = create_capture(path);
    if (*capture_fd < 0) {
        error = output_error(errno, "create", path);
        rmdir(session);
        return error;
    }
    *capture_path = take(path);
    return NULL;
}

struct error *run_create_unshared(const char *logdir, char **capture_path, int *capture_fd)
{
    AUTO_FREE char *host = run_host_name(), *name = format_string("%s" CAPTURE_SUFFIX, host);

    return create_in_new_session(logdir, name, capture_path, capture_fd);
}

/*
 * The tasks of a launch agree on a session through LOGDIR/LAUNCH_LINKS/ID-N, a symbolic link to the
 * first task's capture. Creating a link is atomic, even on NFS. N counts the launches that have had
 * this id.
 */
struct launch_join {
    const char *logdir; /* expanded */
    struct launch launch;
    const char *capture_name;
};

static char *link_path(const struct launch_join *join, uint64_t number)
{
    return format_string("%s/" LAUNCH_LINKS "/%016" PRIx64 "-%" PRIu64, join->logdir,
                         join->launch.id, number);
}

static bool link_exists(const struct launch_join *join, uint64_t number)
{
    AUTO_FREE char *path = link_path(join, number);

    return lstat(path, &(struct stat){0}) == 0;
}

/* Returns the highest N, or 0. It bisects, because an id may be reused any number of times. */
static uint64_t last_link(const struct launch_join *join)
{
    uint64_t last = 0, step = 1;

    for (; step <= UINT32_MAX && link_exists(join, last + step); step *= 2)
        last += step;
    while (step /= 2)
        if (link_exists(join, last + step))
            last += step;
    return last;
}

/*
 * Returns the link's session as a new string, or NULL. Of the link's target, only the session's
 * name is used; the rest is not trusted.
 */
static char *linked_session(const struct launch_join *join, uint64_t number)
{
    AUTO_FREE char *path = link_path(join, number);
    char target[PATH_MAX] = "";

    if (readlink(path, target, sizeof(target) - 1) < 0)
        return NULL;
    const char *name = basename(dirname(target));

    if (!time_in_name(name))
        return NULL;
    return format_string("%s%s" RUN_SESSIONS "/%s", join->logdir,
                         ends_with(join->logdir, "/") ? "" : "/", name);
}

static bool session_is_active(const char *session)
{
    AUTO_CAPTURES struct capture_list captures = {0};
    struct stat status;

    if (stat(session, &status) < 0)
        return false;
    if (time(NULL) - status.st_mtime < JOIN_TIMEOUT_S)
        return true;
    error_destroy(run_find_all(session, &captures));
    vector_for_each (path, &captures.paths)
        if (run_is_recording(*path))
            return true;
    return false;
}

/*
 * Creates this task's capture in the session of link `number`. Fails if that session is no longer
 * active, or if an earlier launch left a capture of the same name there.
 */
static bool join_session(const struct launch_join *join, uint64_t number, char **capture_path,
                         int *capture_fd)
{
    AUTO_FREE char *session = linked_session(join, number);

    if (!session || !session_is_active(session))
        return false;
    AUTO_FREE char *path = format_string("%s/%s", session, join->capture_name);

    *capture_fd = create_capture(path);
    if (*capture_fd >= 0)
        *capture_path = take(path);
    return *capture_fd >= 0;
}

/* Creates the link to this task's capture. Returns true if another task created it first. */
static bool link_or_lose_race(const struct launch_join *join, uint64_t number,
                              const char *capture_path)
{
    AUTO_FREE char *links = format_string("%s/" LAUNCH_LINKS, join->logdir);
    AUTO_FREE char *path = link_path(join, number);
    size_t prefix_length = strlen(join->logdir) + (ends_with(join->logdir, "/") ? 0 : 1);
    AUTO_FREE char *target = format_string("../%s", capture_path + prefix_length);

    mkdir(links, 0777);
    return symlink(target, path) < 0 && errno == EEXIST;
}

/* A task that cannot join, for any reason, gets a session of its own, so the job still runs. */
static struct error *create_in_shared_session(const struct launch_join *join, char **capture_path,
                                              int *capture_fd)
{
    for (int attempt = 1;; attempt++) {
        uint64_t last = last_link(join);

        if (join_session(join, last, capture_path, capture_fd))
            return NULL;
        struct error *error =
            create_in_new_session(join->logdir, join->capture_name, capture_path, capture_fd);

        if (error || !link_or_lose_race(join, last + 1, *capture_path) ||
            attempt == MAX_JOIN_ATTEMPTS)
            return error;
        close_indirect(capture_fd);
        run_discard(*capture_path);
        free(take(*capture_path));
    }
}

struct error *run_create(const char *logdir, char **capture_path, int *capture_fd)
{
    struct launch launch;

    if (!launch_from_environment(&launch))
        return run_create_unshared(logdir, capture_path, capture_fd);
    AUTO_FREE char *expanded = run_expand_logdir(logdir), *host = run_host_name();
    AUTO_FREE char *name = format_string("%s-task%u" CAPTURE_SUFFIX, host, launch.task);
    struct launch_join join = {.logdir = expanded, .launch = launch, .capture_name = name};
    struct error *error = run_check_path(logdir);

    if (error)
        return error;
    return create_in_shared_session(&join, capture_path, capture_fd);
}

bool run_is_recording(const char *capture_path)
{
    AUTO_CLOSE int fd = open(capture_path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct flock *lock = RECORDING_LOCK;

    return fd >= 0 && fcntl(fd, F_OFD_GETLK, lock) == 0 && lock->l_type != F_UNLCK;
}

struct error *run_restore(const char *logdir, int capture_fd, char **capture_path)
{
    AUTO_CLOSE int copy_fd = -1;
    char *copy_path = NULL;
    struct stat open_status, path_status;

    if (fstat(capture_fd, &open_status) < 0 ||
        (stat(*capture_path, &path_status) == 0 && is_same_file(&open_status, &path_status)))
        return NULL;
    struct error *error = run_create(logdir, &copy_path, &copy_fd);
    if (error)
        return error;
    free(*capture_path);
    *capture_path = copy_path;
    for (off_t offset = 0; offset < open_status.st_size;)
        if (sendfile(copy_fd, capture_fd, &offset, (size_t)(open_status.st_size - offset)) <= 0)
            return output_error(errno, "write", copy_path);
    return NULL;
}

void run_discard(const char *capture_path)
{
    AUTO_FREE char *path = copy_string(capture_path);

    unlink(path);
    rmdir(dirname(path));
}

/* Compares names, not modification times: sessions are named by time, and names survive a copy. */
static bool is_newer(const char *path, const char *other)
{
    const char *session = strstr(path, RUN_SESSIONS), *other_session = strstr(other, RUN_SESSIONS);

    if (!session && !other_session)
        return strverscmp(path, other) > 0;
    if (!session || !other_session)
        return session != NULL;
    int order = strverscmp(session, other_session);

    return order ? order > 0 : strcmp(path, other) > 0;
}

struct error *run_find(const char *run, char **capture_path)
{
    AUTO_FREE char *expanded = run_expand_logdir(run);
    AUTO_FREE char *newest = NULL;
    struct error *error = run_check_path(run);
    struct stat status;

    if (error)
        return error;
    if (stat(expanded, &status) < 0)
        return error_remedy(error_system(errno, "cannot open %s", expanded),
                            "name a capture, or the directory that `stallplane record` wrote");
    if (!S_ISDIR(status.st_mode)) {
        *capture_path = take(expanded);
        return NULL;
    }

    FTS *tree =
        fts_open((char *[]){expanded, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    if (!tree)
        return error_system(errno, "cannot search %s", expanded);
    for (FTSENT *entry; (entry = fts_read(tree));) {
        bool is_file = entry->fts_info == FTS_F || entry->fts_info == FTS_SL;

        if (is_file && ends_with(entry->fts_name, CAPTURE_SUFFIX) &&
            (!newest || is_newer(entry->fts_path, newest)))
            replace_string(&newest, entry->fts_path);
    }
    fts_close(tree);
    if (!newest)
        return error_new("no capture under %s (record one with `stallplane record -- COMMAND`)",
                         expanded);
    *capture_path = take(newest);
    return NULL;
}

void capture_list_deinit(struct capture_list *list)
{
    vector_for_each (path, &list->paths)
        free(*path);
    vector_deinit(&list->paths);
}

static int compare_names(const void *left, const void *right)
{
    return strverscmp(*(char *const *)left, *(char *const *)right);
}

struct error *run_find_all(const char *run, struct capture_list *list)
{
    AUTO_FREE char *expanded = run_expand_logdir(run), *newest = NULL;
    struct error *error = run_find(run, &newest);

    if (!newest)
        return error;
    if (strcmp(newest, expanded) == 0) {
        vector_push(&list->paths, take(newest));
        return NULL;
    }
    const char *session = dirname(newest);
    AUTO_CLOSEDIR DIR *directory = opendir(session);

    if (!directory)
        return error_system(errno, "cannot search %s", session);
    for (struct dirent *entry; (entry = readdir(directory));)
        if (ends_with(entry->d_name, CAPTURE_SUFFIX) && entry->d_type != DT_DIR)
            vector_push(&list->paths, format_string("%s/%s", session, entry->d_name));
    vector_sort(&list->paths, compare_names);
    return list->paths.count ? NULL : error_new("the captures in %s have been removed", session);
}

char *run_xspace_path(const char *capture_path)
{
    size_t stem_length = strlen(capture_path);

    if (ends_with(capture_path, CAPTURE_SUFFIX))
        stem_length -= strlen(CAPTURE_SUFFIX);
    return format_string("%.*s" XSPACE_SUFFIX, (int)stem_length, capture_path);
}

static char *logdir_in(const char *capture_path)
{
    AUTO_FREE char *copy = copy_string(capture_path);
    char *sessions = dirname(dirname(copy));

    if (strcmp(sessions, RUN_SESSIONS) != 0 && !ends_with(sessions, "/" RUN_SESSIONS))
        return NULL;
    return copy_string(dirname(dirname(sessions)));
}

char *run_logdir_argument(const char *logdir)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-/.";
    bool is_clearly_path = *logdir == '/' || starts_with(logdir, "./") ||
                           starts_with(logdir, "../") || is_listed(" . .. ", logdir);
    bool is_plain_word = isalpha((unsigned char)*logdir) && !logdir[strspn(logdir, plain)] &&
                         !is_listed(" True False None ", logdir);

    return format_string("%s%s", is_clearly_path || is_plain_word ? "" : "./", logdir);
}

char *run_path_for_shell(const char *path)
{
    AUTO_FREE char *safe = run_logdir_argument(path);

    return text_for_shell(safe);
}

char *run_logdir(const char *capture_path)
{
    char *logdir = logdir_in(capture_path);

    if (logdir)
        return logdir;
    /* A relative path might not include the directories above the session. */
    AUTO_FREE char *absolute = realpath(capture_path, NULL);

    return absolute ? logdir_in(absolute) : NULL;
}
