// SPDX-License-Identifier: BSD-2-Clause
#include <argp.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>

#include "base/files.h"
#include "capture/run_directory.h"
#include "cli/commands.h"
#include "cli/publish.h"
#include "formats/capture.h"
#include "import/conversion.h"

#define MAX_HOST_BYTES 100

struct options {
    char **files;
    size_t file_count;
    const char *logdir;
};

/* A new session, which is removed again unless it is kept. */
struct new_session {
    char *directory;
    VECTOR(char *) captures;
    bool is_kept;
};

struct import {
    struct event_store store;
    VECTOR(struct profile) profiles;
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;

    switch (key) {
    case 'o':
        options->logdir = argument;
        return 0;
    case ARGP_KEY_ARGS:
        options->files = state->argv + state->next;
        options->file_count = (size_t)(state->argc - state->next);
        return 0;
    case ARGP_KEY_END:
        if (!options->file_count || !options->logdir)
            argp_error(state, "FILE and -o are both needed");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp parser = {
    .options =
        (const struct argp_option[]){
            {"logdir", 'o', "DIR", 0, "Make a new session of the files here", 0},
            {0},
        },
    .parser = parse_option,
    .args_doc = "FILE... -o DIR",
    .doc = "Reads other profilers' files, for `stallplane report` and XProf.",
};

static void import_deinit(struct import *import)
{
    vector_for_each (profile, &import->profiles)
        profile_deinit(profile);
    vector_deinit(&import->profiles);
    event_store_deinit(&import->store);
}

static struct error *import_init(struct import *import, const struct options *options)
{
    struct error *error = event_store_init(&import->store);

    for (size_t i = 0; !error && i < options->file_count; i++) {
        vector_push(&import->profiles, (struct profile){0});
        error = profile_read(vector_last(&import->profiles), options->files[i], &import->store);
    }
    return error ?: profiles_sort(import->profiles.items, import->profiles.count);
}

static struct error *new_session_init(struct new_session *session, const char *logdir)
{
    AUTO_FREE char *capture_path = NULL;
    AUTO_CLOSE int fd = -1;
    struct error *error = run_create(logdir, &capture_path, &fd);

    if (error)
        return error;
    unlink(capture_path); /* it has this host's name */
    session->directory = copy_string(dirname(capture_path));
    return NULL;
}

static void new_session_deinit(struct new_session *session)
{
    vector_for_each (path, &session->captures) {
        if (!session->is_kept)
            unlink(*path);
        free(*path);
    }
    if (session->directory && !session->is_kept)
        rmdir(session->directory);
    vector_deinit(&session->captures);
    free(session->directory);
}

typedef struct error *capture_producer(struct capture_writer *writer, void *context);

static struct error *add_capture(struct new_session *session, const char *name,
                                 capture_producer *produce, void *context)
{
    AUTO_FREE char *path = format_string("%s/%s" CAPTURE_SUFFIX, session->directory, name);
    AUTO_CLOSE int fd = -1;

    for (int twin = 2; (fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) < 0;
         twin++) {
        if (errno != EEXIST)
            return output_error(errno, "create", path);
        free(path);
        path = format_string("%s/%s-%d" CAPTURE_SUFFIX, session->directory, name, twin);
    }
    vector_push(&session->captures, copy_string(path));

    CLEANUP(capture_writer_destroy_indirect)
    struct capture_writer *writer = capture_writer_create(fd);
    struct error *error = produce(writer, context);
    int failure = capture_flush(writer);

    return error ?: failure ? output_error(failure, "write", path) : NULL;
}

/* XProf shows a file's name as its host, so each process needs one of its own. */
static char *capture_name(const struct profile *profile, bool is_alone)
{
    AUTO_FREE char *host = format_string("%.*s", MAX_HOST_BYTES, profile->host ?: "");

    for (char *at = host; *at; at++)
        if (*at <= ' ' || *at > '~' || strchr(":,/\\[*", *at) || (at == host && *at == '.'))
            *at = '_';
    if (profile->has_rank && (!is_alone || !*host))
        return format_string("%s%srank%u", host, *host ? "-" : "", profile->rank);
    if (profile->pid && !is_alone)
        return format_string("%s%spid%u", host, *host ? "-" : "", profile->pid);
    return copy_string(*host ? host : "imported");
}

struct process_profiles {
    struct profile *profiles;
    size_t count;
    const char *name;
};

static struct error *produce_conversion(struct capture_writer *writer, void *context)
{
    struct process_profiles *process = context;

    return profiles_convert(process->profiles, process->count, process->name, writer);
}

static struct error *convert(struct import *import, const char *logdir, struct new_session *session)
{
    struct error *error = new_session_init(session, logdir);

    for (size_t done = 0, count; !error && done < import->profiles.count; done += count) {
        struct profile *profiles = import->profiles.items + done;

        count = profiles_of_first_process(profiles, import->profiles.count - done);
        AUTO_FREE char *name = capture_name(profiles, count == import->profiles.count);
        error = add_capture(session, name, produce_conversion,
                            &(struct process_profiles){profiles, count, name});
    }
    return error;
}

static struct error *write_session(const struct options *options, struct new_session *session)
{
    CLEANUP(import_deinit) struct import import = {0};

    return import_init(&import, options) ?: convert(&import, options->logdir, session);
}

int import_command(int argc, char **argv)
{
    CLEANUP(new_session_deinit) struct new_session session = {0};
    struct options options = {0};

    argp_parse(&parser, argc, argv, 0, NULL, &options);
    if (complain(run_check_path(options.logdir) ?: write_session(&options, &session)))
        return EXIT_FAILURE;
    session.is_kept = true;
    warn_of_logdir(options.logdir, stderr);
    vector_for_each (path, &session.captures)
        if (complain(publish(*path, stdout)))
            return EXIT_FAILURE;
    return EXIT_SUCCESS;
}
