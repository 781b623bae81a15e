// SPDX-License-Identifier: BSD-2-Clause
#include "capture/run_directory.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <libgen.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <time.h>

#include "base/files.h"
#include "base/text.h"
#include "formats/capture.h"

#define SESSIONS "plugins/profile"
#define MAX_SESSIONS_A_SECOND 1000

char *run_host_name(void)
{
    struct utsname system = {0};

    uname(&system);
    for (char *at = system.nodename; *at; at++)
        if (*at <= ' ' || *at > '~' || strchr(":,/", *at))
            *at = '_';
    return copy_string(system.nodename[0] ? system.nodename : "localhost");
}

static struct error *make_session(const char *sessions, char **path)
{
    time_t now = time(NULL);
    struct tm local;
    char name[64];

    strftime(name, sizeof(name), "%Y_%m_%d_%H_%M_%S", localtime_r(&now, &local));
    for (int attempt = 0; attempt < MAX_SESSIONS_A_SECOND; attempt++) {
        free(*path);
        *path = attempt ? format_string("%s/%s_%03d", sessions, name, attempt)
                        : format_string("%s/%s", sessions, name);
        if (mkdir(*path, 0777) == 0)
            return NULL;
        if (errno != EEXIST)
            break;
    }
    return output_error(errno, "create", *path);
}

struct error *run_create(const char *logdir, char **capture_path, int *capture_fd)
{
    if (strstr(logdir, "://"))
        return error_new("cannot record to %s, which is a URL (record to a local directory and "
                         "copy it)",
                         logdir);

    AUTO_FREE char *sessions =
        format_string("%s%s" SESSIONS, logdir, ends_with(logdir, "/") ? "" : "/");
    AUTO_FREE char *session = NULL;
    struct error *error = make_directories(sessions) ?: make_session(sessions, &session);
    if (error)
        return error;

    AUTO_FREE char *host = run_host_name();
    AUTO_FREE char *path = format_string("%s/%s" CAPTURE_SUFFIX, session, host);
    *capture_fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (*capture_fd < 0) {
        error = output_error(errno, "create", path);
        rmdir(session);
        return error;
    }
    *capture_path = take(path);
    return NULL;
}

struct error *run_restore(const char *logdir, int capture_fd, char **capture_path)
{
    AUTO_CLOSE int copy_fd = -1;
    char *copy_path = NULL;
    struct stat ours, named;

    if (fstat(capture_fd, &ours) < 0 ||
        (stat(*capture_path, &named) == 0 && is_same_file(&ours, &named)))
        return NULL;
    struct error *error = run_create(logdir, &copy_path, &copy_fd);
    if (error)
        return error;
    free(*capture_path);
    *capture_path = copy_path;
    for (off_t offset = 0; offset < ours.st_size;)
        if (sendfile(copy_fd, capture_fd, &offset, (size_t)(ours.st_size - offset)) <= 0)
            return output_error(errno, "write", copy_path);
    return NULL;
}

void run_discard(const char *capture_path)
{
    AUTO_FREE char *path = copy_string(capture_path);

    unlink(path);
    rmdir(dirname(path));
}

/* Sessions are named by time, and unlike modification times their names survive a copy. */
static bool is_newer(const char *path, const char *other)
{
    const char *session = strstr(path, SESSIONS), *other_session = strstr(other, SESSIONS);

    if (session && other_session)
        return (strverscmp(session, other_session) ?: strcmp(path, other)) > 0;
    return session || other_session ? session != NULL : strverscmp(path, other) > 0;
}

struct error *run_find(const char *run, char **capture_path)
{
    AUTO_FREE char *root = copy_string(run);
    AUTO_FREE char *newest = NULL;
    struct stat status;

    if (stat(run, &status) < 0)
        return error_remedy(error_system(errno, "cannot open %s", run),
                            "name a capture, or the directory that `stallplane record` wrote");
    if (!S_ISDIR(status.st_mode)) {
        *capture_path = take(root);
        return NULL;
    }

    FTS *tree = fts_open((char *[]){root, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    if (!tree)
        return error_system(errno, "cannot search %s", run);
    for (FTSENT *entry; (entry = fts_read(tree));) {
        bool is_file = entry->fts_info == FTS_F || entry->fts_info == FTS_SL;

        if (is_file && ends_with(entry->fts_name, CAPTURE_SUFFIX) &&
            (!newest || is_newer(entry->fts_path, newest)))
            replace_string(&newest, entry->fts_path);
    }
    fts_close(tree);
    if (!newest)
        return error_new("no capture under %s (record one with `stallplane record -- COMMAND`)",
                         run);
    *capture_path = take(newest);
    return NULL;
}

char *run_xspace_path(const char *capture_path)
{
    size_t stem = strlen(capture_path);

    if (ends_with(capture_path, CAPTURE_SUFFIX))
        stem -= strlen(CAPTURE_SUFFIX);
    return format_string("%.*s.xplane.pb", (int)stem, capture_path);
}

static char *logdir_in(const char *capture_path)
{
    AUTO_FREE char *copy = copy_string(capture_path);
    char *sessions = dirname(dirname(copy));

    if (strcmp(sessions, SESSIONS) != 0 && !ends_with(sessions, "/" SESSIONS))
        return NULL;
    return copy_string(dirname(dirname(sessions)));
}

char *run_logdir(const char *capture_path)
{
    AUTO_FREE char *absolute = realpath(capture_path, NULL);

    /* A path from inside the session does not show the directories above it. */
    return logdir_in(capture_path) ?: absolute ? logdir_in(absolute) : NULL;
}
