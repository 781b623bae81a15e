// SPDX-License-Identifier: BSD-2-Clause
/* `doctor DIR --fix`: adds the XSpaces and event files that a log directory lacks. */
#include <errno.h>
#include <libgen.h>
#include <time.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/text.h"
#include "capture/run_directory.h"
#include "doctor/logdir/logdir.h"
#include "export/xspace/event_file.h"
#include "formats/capture.h"

static char *capture_beside(const char *xspace_path)
{
    return format_string("%.*s" CAPTURE_SUFFIX, (int)(strlen(xspace_path) - strlen(XSPACE_SUFFIX)),
                         xspace_path);
}

/*
 * The replacement goes into a new session, because --fix never replaces a file and the viewer
 * caches by name.
 */
char *logdir_replacement(const char *xspace_path)
{
    const char *name = strrchr(xspace_path, '/');
    AUTO_FREE char *capture = capture_beside(xspace_path);
    AUTO_FREE char *path =
        format_string("%.*s_fixed%s", (int)(name - xspace_path), xspace_path, name);
    struct stat status;

    return access(capture, F_OK) == 0 && lstat(path, &status) < 0 ? take(path) : NULL;
}

static struct error *export_again(const char *damaged, const char *path, capture_exporter *export)
{
    AUTO_FREE char *capture = capture_beside(damaged), *copy = copy_string(path);
    const char *session = dirname(copy);
    bool is_new = mkdir(session, 0777) == 0;
    struct error *error = export(capture, path);

    if (error && is_new)
        rmdir(session);
    return error;
}

/* Sets `added` to the path of the new file, or leaves it NULL if this flaw cannot be fixed. */
static struct error *fix_flaw(const struct flaw *flaw, capture_exporter *export, char **added)
{
    AUTO_FREE char *host = run_host_name();

    switch (flaw->kind) {
    case FLAW_NOT_EXPORTED:
        *added = run_xspace_path(flaw->path);
        return export(flaw->path, *added);
    case FLAW_DAMAGED:
        *added = logdir_replacement(flaw->path);
        return *added ? export_again(flaw->path, *added, export) : NULL;
    case FLAW_NO_EVENT_FILE:
        *added = format_string("%s/events.out.tfevents.*.profile-empty", flaw->path);
        return event_file_ensure(flaw->path, host, (uint64_t)time(NULL) * SECOND);
    default:
        return NULL;
    }
}

/*
 * The new files have mode 0600, so when run as root, this creates them as the owner of the flawed
 * path.
 */
static struct error *fix_flaw_as_owner(const struct flaw *flaw, capture_exporter *export,
                                       char **added)
{
    struct stat status;
    bool has_switched_user =
        geteuid() == 0 && lstat(flaw->path, &status) == 0 && seteuid(status.st_uid) == 0;
    struct error *error = fix_flaw(flaw, export, added);

    if (has_switched_user && seteuid(0) < 0 && !error)
        return error_system(errno, "cannot become root again");
    return error;
}

void logdir_fix(struct logdir *logdir, capture_exporter *export, struct checks *checks)
{
    AUTO_FREE char *given = copy_string(logdir->given);

    checks->group = "Fixes";
    struct check *added = checks_add(checks, "added"), *refused = NULL;

    vector_for_each (flaw, &logdir->flaws) {
        AUTO_FREE char *path = NULL;
        AUTO_ERROR struct error *error = fix_flaw_as_owner(flaw, export, &path);

        if (error) {
            if (!refused)
                refused = checks_add(checks, "not added");
            /*
             * List the error without its remedy, which names another command's options.
             * check_set_from_message is called only to split that remedy off.
             */
            check_set_from_message(refused, CHECK_WARNING, error->message);
            vector_push(&refused->paths, take(refused->found));
        } else if (path) {
            vector_push(&added->paths, take(path));
        }
    }
    size_t count = added->paths.count;

    check_set_result(added, CHECK_OK, "%zu file%s", count, count == 1 ? "" : "s");
    if (refused) {
        check_set_result(refused, CHECK_WARNING, "some files could not be made");
        check_set_impact(refused, "what the checks below name");
        check_set_remedy(refused, "remove the cause, and run this again");
    }
    logdir_deinit(logdir);
    logdir_init(logdir, given);
}
