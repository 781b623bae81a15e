// SPDX-License-Identifier: BSD-2-Clause
/* Opens several captures together, and writes their XSpaces as one XProf run. */
#include "cli/runs.h"

#include <libgen.h>
#include <sys/resource.h>

#include "base/files.h"
#include "base/text.h"
#include "export/text/terminal.h"
#include "export/xspace/event_file.h"
#include "export/xspace/host_alignment.h"

#define MAX_RUNS_SPELT_OUT 4
#define JOINED_LOGDIR "stallplane-joined"

static char *file_identity(const char *path)
{
    struct stat file;

    if (stat(path, &file) < 0)
        return copy_string(path);
    return format_string("%ju:%ju", (uintmax_t)file.st_dev, (uintmax_t)file.st_ino);
}

struct error *runs_find(char *const *runs, size_t count, struct capture_list *captures)
{
    CLEANUP(string_pool_deinit) struct string_pool seen = {0};

    for (size_t i = 0; i < count; i++) {
        AUTO_CAPTURES struct capture_list found = {0};
        struct error *error = run_find_all(runs[i], &found);

        if (error)
            return error;
        vector_for_each (path, &found.paths) {
            AUTO_FREE char *identity = file_identity(*path);
            /*
             * Ids count up from 1, so only a new identity has an id above the number of captures.
             */
            bool is_new = intern_id(&seen, identity) > captures->paths.count;

            if (is_new)
                vector_push(&captures->paths, take(*path));
        }
    }
    return NULL;
}

void runs_raise_file_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE,
                  &(struct rlimit){.rlim_cur = limit.rlim_max, .rlim_max = limit.rlim_max});
}

void runs_open(const struct capture_list *captures, struct capture_set *set)
{
    runs_raise_file_limit();
    vector_for_each (path, &captures->paths)
        capture_set_add(set, *path);
}

struct error *runs_analyse(const struct capture_list *captures, struct capture_set *set)
{
    runs_open(captures, set);
    return capture_set_analyse(set);
}

/*
 * Whether the captures already have XSpaces on a common timeline. That is true only of captures
 * that were imported into one session: recordings that were copied into a session each have their
 * own time origin.
 */
static bool is_published_together(const struct capture_set *set)
{
    AUTO_FREE char *first = copy_string(set->captures.items[0].path);
    const char *session = dirname(first);

    for (size_t i = 0; i < set->captures.count; i++) {
        AUTO_FREE char *xspace = run_xspace_path(set->captures.items[i].path);

        if (!set->captures.items[i].is_imported ||
            (loop_to_align(set, i) && access(xspace, F_OK) != 0) ||
            strcmp(dirname(xspace), session) != 0)
            return false;
    }
    return true;
}

char *runs_for_shell(char *const *runs, size_t count)
{
    char *words = NULL;

    for (size_t i = 0; i < count && count <= MAX_RUNS_SPELT_OUT; i++) {
        AUTO_FREE char *word = run_path_for_shell(runs[i]);

        text_append(&words, " ", word);
    }
    return words ?: copy_string("RUN...");
}

char *runs_viewer_command(char *const *runs, size_t count, const struct capture_set *set)
{
    AUTO_FREE char *logdir = run_logdir(set->captures.items[0].path),
                   *words = runs_for_shell(runs, count);

    if (logdir && is_published_together(set)) {
        AUTO_FREE char *word = run_path_for_shell(logdir);

        return format_string("xprof --logdir %s", word);
    }
    return format_string("stallplane export %s --format xspace -o " JOINED_LOGDIR
                         " && xprof --logdir " JOINED_LOGDIR,
                         words);
}

/*
 * XProf uses a file's name as a host's name. Several captures may come from one host, so a name
 * that is already in `taken` gets a number.
 */
static char *name_xspace(const struct set_capture *capture, struct string_pool *taken)
{
    bool is_redacted = capture_has_filter(capture->reader);
    AUTO_FREE char *path = run_xspace_path(is_redacted ? capture->host : capture->path);
    char *stem = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;

    stem[strlen(stem) - strlen(XSPACE_SUFFIX)] = '\0';
    for (char *at = stem; *at; at++)
        if (*at <= ' ' || *at > '~' || strchr(":,\\[*", *at))
            *at = '_';
    char *name = format_string("%s" XSPACE_SUFFIX, *stem ? stem : "host");

    for (int number = 2; intern_lookup(taken, name); number++) {
        free(name);
        name = format_string("%s-%d" XSPACE_SUFFIX, stem, number);
    }
    intern_id(taken, name);
    return name;
}

struct xspaces {
    const struct capture_set *set;
    const char *logdir;
    uint64_t max_events;
    bool *is_aligned; /* for each capture: whether it belongs in the shared session */
    struct xspace_alignment *alignments; /* for each capture */
    struct string_pool names;            /* the file names used so far */
    char *omission;                      /* the first note about events that were left out */
};

static void xspaces_deinit(struct xspaces *xspaces)
{
    free(xspaces->is_aligned);
    free(xspaces->alignments);
    free(xspaces->omission);
    string_pool_deinit(&xspaces->names);
}

/* Writes one XSpace into `session`, or beside its capture if `session` is NULL. */
static struct error *write_one(struct xspaces *xspaces, size_t index, const char *session)
{
    const struct set_capture *capture = &xspaces->set->captures.items[index];
    AUTO_FREE char *name = name_xspace(capture, &xspaces->names), *omission = NULL;
    AUTO_FREE char *path =
        session ? format_string("%s/%s", session, name) : run_xspace_path(capture->path);
    AUTO_SUMMARY struct summary summary = {0};
    struct error *error = capture_set_summarise(xspaces->set, index, &summary);

    if (!error)
        error = xspace_save(&summary, capture->reader, xspaces->max_events,
                            &xspaces->alignments[index], path, &omission);
    if (!xspaces->omission)
        xspaces->omission = take(omission);
    return error;
}

static struct error *write_in_own_session(struct xspaces *xspaces, size_t index)
{
    AUTO_FREE char *session = NULL;
    struct error *error = run_create_session(xspaces->logdir, &session);

    if (!error)
        error = write_one(xspaces, index, session);
    if (!error)
        print_line(stderr, "stallplane: %s %s, so XProf shows it as a separate run, %s",
                   xspaces->set->captures.items[index].path,
                   loop_to_align(xspaces->set, index) ? "belongs to another job" : "has no steps",
                   strrchr(session, '/') + 1);
    return error;
}

struct error *runs_write_xspaces(const struct capture_set *set, const char *logdir,
                                 uint64_t max_events)
{
    size_t count = set->captures.count;
    const struct rank_job *job = set->ranks.jobs.count ? set->ranks.jobs.items[0] : NULL;
    AUTO_FREE char *own_logdir = logdir ? NULL : run_logdir(set->captures.items[0].path);
    AUTO_FREE char *session = NULL;
    CLEANUP(xspaces_deinit)
    struct xspaces xspaces = {
        .set = set,
        .logdir = logdir ?: own_logdir,
        .max_events = max_events,
        .is_aligned = allocate(count, sizeof(bool)),
        .alignments = allocate(count, sizeof(struct xspace_alignment)),
    };
    bool has_steps = set->ranks.loops.count;
    bool splits_by_job = logdir && job && job->ranks.count != 1;
    struct error *error = NULL;

    for (size_t i = 0; i < count; i++) {
        const struct rank_loop *loop = loop_to_align(set, i);

        xspaces.is_aligned[i] = loop && (!splits_by_job || loop->job == job);
    }
    align_hosts(set, xspaces.is_aligned, xspaces.alignments);
    /* XProf opens the newest session, so create the separate sessions before the shared one. */
    for (size_t i = 0; i < count && !error; i++)
        if (has_steps && !xspaces.is_aligned[i])
            error = write_in_own_session(&xspaces, i);
    if (logdir && !error)
        error = run_create_session(logdir, &session);
    for (size_t i = 0; i < count && !error; i++)
        if (!has_steps || xspaces.is_aligned[i])
            error = write_one(&xspaces, i, session);
    if (!error && xspaces.omission)
        print_line(stderr, "stallplane: %s", xspaces.omission);
    const struct set_capture *first = &set->captures.items[0];
    /* A redacted export must not name this machine in the event file's name. */
    AUTO_FREE char *host =
        capture_has_filter(first->reader) ? copy_string("host") : run_host_name();

    if (error)
        return error;
    return event_file_ensure(xspaces.logdir, host, first->realtime_ns);
}
