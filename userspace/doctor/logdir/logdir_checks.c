// SPDX-License-Identifier: BSD-2-Clause
/* Turns the flaws of a log directory into checks with remedies. */
#include <errno.h>

#include "base/text.h"
#include "capture/run_directory.h"
#include "doctor/logdir/logdir.h"

#define MAX_COMMANDS 5 /* the most commands that one check shows */

static const struct flaw_words {
    const char *name;
    const char *if_none; /* the result if there is no such flaw; NULL leaves the check out */
    const char *found;   /* the result if there is one */
    const char *impact;
    const char *remedy;
    bool is_only_a_warning; /* never a failure, even if no session can be viewed */
} flaw_words[] = {
    [FLAW_BAD_NAME] =
        {
            .name = "names",
            .if_none = "the viewer can search them",
            .found = "names that the viewer cannot search",
            .impact = "these sessions, and for invalid UTF-8 the whole list of runs",
            .remedy = "rename them, or the directory above that has such a name",
        },
    [FLAW_LINKED] =
        {
            .name = "links",
            .if_none = "no session is behind one",
            .found =
                "symbolic links that lead out of the directory, which the viewer does not follow",
            .impact = "the sessions behind them",
            .remedy = "view the target, or put a copy in place of the link",
        },
    [FLAW_UNREADABLE] =
        {
            .name = "readable",
            .if_none = "by this user",
            .found = "not by this user",
            .impact = "the profiles in them",
            .remedy = "run the viewer as their owner, or make them yours",
        },
    [FLAW_UNWRITABLE] =
        {
            .name = "writable",
            .if_none = "by this user",
            .found = "not by this user, and the viewer keeps caches in each session",
            .impact = "the list of tools and the trace viewer",
            .remedy = "view a copy, or make them yours",
        },
    [FLAW_EMPTY_SESSION] =
        {
            .name = "sessions",
            .if_none = "none is empty",
            .found = "sessions with no .xplane.pb file, which are listed but show nothing",
            .impact = "what the profiler never saved: the job may have ended before it was stopped",
            .remedy = "choose another run in the viewer, or profile again",
        },
    [FLAW_NOT_EXPORTED] =
        {
            .name = "captures",
            .if_none = "none lacks its XSpace",
            .found = "captures with no XSpace, as when a recording is killed",
            .impact = "their timelines",
            .remedy = "export them",
        },
    [FLAW_RECORDING] =
        {
            .name = "recording",
            .found = "still being recorded",
            .impact = "their timelines, for now",
            .remedy = "wait for the recording to end",
        },
    [FLAW_DAMAGED] =
        {
            .name = "XSpaces",
            .if_none = "none is empty or cut",
            .found = "files that the viewer cannot parse",
            .impact = "the profiles of their hosts",
            .remedy = "copy them again, or check for a full disk and profile again",
        },
    [FLAW_MISPLACED] =
        {
            .name = "layout",
            .found = "XSpaces that are not in " RUN_SESSIONS "/SESSION",
            .impact = "these profiles",
            .remedy = "copy them into a session",
        },
    [FLAW_NO_EVENT_FILE] =
        {
            .name = "event file",
            .if_none = "none is missing",
            .found = "directories with sessions and no event file",
            .impact = "their runs, in XProf before 2.19.5 when --logdir is above them",
            .remedy = "add it",
            .is_only_a_warning = true,
        },
};

static char *path_for_command(const char *path)
{
    AUTO_FREE char *argument = run_logdir_argument(path);

    return command_word(argument);
}

static char *viewer_command(const char *path)
{
    AUTO_FREE char *word = path_for_command(path);

    return format_string("xprof --logdir %s", word);
}

char *logdir_viewer_command(const struct logdir *logdir)
{
    return logdir->valid_sessions ? viewer_command(logdir->path) : NULL;
}

static char *command_for_link(const char *link)
{
    AUTO_FREE char *target = realpath(link, NULL), *above = target ? logdir_above(target) : NULL;
    const char *name = strrchr(link, '/');

    /* A link that replaces a session or `plugins` may point outside any log directory. */
    bool replaces_subdirectory = strstr(link, RUN_SESSIONS) || strcmp(name, "/plugins") == 0;

    if (above)
        return viewer_command(above);
    if (target && !replaces_subdirectory)
        return viewer_command(target);
    return NULL;
}

/* Returns a command that fixes the flaw, as a new string, or NULL. */
static char *command_for(const struct logdir *logdir, const struct flaw *flaw)
{
    AUTO_FREE char *logdir_word = path_for_command(logdir->path),
                   *word = path_for_command(flaw->path);
    AUTO_FREE char *replacement =
        flaw->kind == FLAW_DAMAGED ? logdir_replacement(flaw->path) : NULL;

    if (replacement || flaw->kind == FLAW_NOT_EXPORTED || flaw->kind == FLAW_NO_EVENT_FILE)
        return format_string("stallplane doctor %s --fix", logdir_word);
    if (flaw->kind == FLAW_UNWRITABLE && access(flaw->path, W_OK) < 0 && errno == EROFS)
        return format_string("cp -r %s logs-copy", logdir_word);
    /* Do not suggest chown for a directory that holds no profile, such as lost+found. */
    if ((flaw->kind == FLAW_UNREADABLE && strstr(flaw->path, RUN_SESSIONS)) ||
        flaw->kind == FLAW_UNWRITABLE)
        return format_string("sudo chown -R %u %s && chmod -R u+rwX %s", getuid(), word, word);
    if (flaw->kind == FLAW_MISPLACED)
        return format_string("install -D -m 600 -t %s/" RUN_SESSIONS "/copied %s", logdir_word,
                             word);
    return flaw->kind == FLAW_LINKED ? command_for_link(flaw->path) : NULL;
}

static void check_flaws(const struct logdir *logdir, enum flaw_kind kind, struct checks *checks)
{
    const struct flaw_words *words = &flaw_words[kind];
    struct check *check = NULL;
    AUTO_FREE char *previous = NULL;
    size_t commands = 0;

    vector_for_each (flaw, &logdir->flaws) {
        if (flaw->kind != kind)
            continue;
        AUTO_FREE char *command = commands < MAX_COMMANDS ? command_for(logdir, flaw) : NULL;

        if (!check)
            check = checks_add(checks, words->name);
        vector_push(&check->paths, flaw->detail ? format_string("%s: %s", flaw->path, flaw->detail)
                                                : copy_string(flaw->path));
        if (command && strcmp(command, previous ?: "") != 0) {
            check_add_command(check, "%s", command);
            replace_string(&previous, command);
            commands++;
        }
    }
    if (!check) {
        if (words->if_none && logdir->sessions)
            check_set_result(checks_add(checks, words->name), CHECK_OK, "%s", words->if_none);
        return;
    }
    check_set_result(
        check, logdir->valid_sessions || words->is_only_a_warning ? CHECK_WARNING : CHECK_FAILED,
        "%s", words->found);
    check_set_impact(check, words->impact);
    check_set_remedy(check, "%s",
                     kind == FLAW_DAMAGED && commands ? "export their captures into new sessions"
                                                      : words->remedy);
}

static void check_directory(const struct logdir *logdir, struct check *check)
{
    if (logdir->error) {
        check_set_from_message(check, CHECK_FAILED, logdir->error->message);
    } else if (logdir->is_too_deep) {
        AUTO_FREE char *command = viewer_command(logdir->path);

        check_set_result(check, CHECK_FAILED,
                         "%s is too deep: the viewer only searches downwards, for " RUN_SESSIONS,
                         logdir->given);
        check_set_remedy(check,
                         "give the viewer the directory above, which the other checks describe");
        check_add_command(check, "%s", command);
    } else {
        AUTO_FREE char *warning = run_logdir_warning(logdir->path);

        if (!warning) {
            check_set_result(check, CHECK_OK, "%s", logdir->path);
            return;
        }
        check_set_from_message(check, CHECK_WARNING, warning);
    }
    check_set_impact(check,
                     check->status == CHECK_FAILED ? "every profile" : "the runs that this hides");
}

static const char *no_profile_reason(const struct logdir *logdir)
{
    if (!logdir->entries)
        return "the directory is empty";
    if (logdir->event_files)
        return "there are only training events, such as scalars";
    return "there is no " RUN_SESSIONS "/SESSION in or below it";
}

static void check_profiles(const struct logdir *logdir, struct check *check)
{
    AUTO_FREE char *word = path_for_command(logdir->path);

    if (logdir->valid_sessions) {
        check_set_result(check, CHECK_OK, "%zu of %zu session%s can be viewed",
                         logdir->valid_sessions, logdir->sessions,
                         logdir->sessions == 1 ? "" : "s");
        return;
    }
    check_set_impact(check, "the viewer says \"No profile data was found\", or shows empty pages");
    if (logdir->flaws.count) {
        check_set_result(check, CHECK_FAILED, "none can be viewed");
        check_set_remedy(check, "see the checks below");
        return;
    }
    check_set_result(check, CHECK_FAILED, "none: %s", no_profile_reason(logdir));
    check_set_remedy(check, "%srecord one",
                     logdir->event_files
                         ? "in Keras, set profile_batch to batches that the job reaches; or "
                         : "");
    check_add_command(check, "stallplane record -o %s -- COMMAND", word);
}

void logdir_check(const struct logdir *logdir, struct checks *checks)
{
    checks->group = "Log directory";
    check_directory(logdir, checks_add(checks, "directory"));
    if (logdir->error)
        return;
    check_profiles(logdir, checks_add(checks, "profiles"));
    for (enum flaw_kind kind = 0; kind < ARRAY_LENGTH(flaw_words); kind++)
        check_flaws(logdir, kind, checks);
}
