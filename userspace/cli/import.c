// SPDX-License-Identifier: BSD-2-Clause
#include <argp.h>
#include <dirent.h>

#include "base/text.h"
#include "capture/run_directory.h"
#include "cli/commands.h"
#include "cli/import_into.h"
#include "cli/publish.h"
#include "export/terminal.h"
#include "import/conversion.h"

#define MAX_HOST_BYTES 100

enum {
    OPTION_INTO = 256
};

struct options {
    char **files;
    size_t file_count;
    const char *logdir;
    const char *run;
};

struct import {
    struct event_store store;
    struct string_pool paths;
    VECTOR(struct profile) profiles;
};

/* NOLINTNEXTLINE(readability-non-const-parameter): argp gives the type */
static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;

    switch (key) {
    case 'o':
        options->logdir = argument;
        return 0;
    case OPTION_INTO:
        options->run = argument;
        return 0;
    case ARGP_KEY_ARGS:
        options->files = state->argv + state->next;
        options->file_count = (size_t)(state->argc - state->next);
        return 0;
    case ARGP_KEY_END:
        if (!options->file_count)
            argp_error(state, "name the files to import");
        else if (!options->logdir == !options->run)
            argp_error(state, "give either -o DIR, to read the files alone, or --into RUN, to join "
                              "them with a recording");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp parser = {
    .options =
        (const struct argp_option[]){
            {"logdir", 'o', "DIR", 0, "Make a new session of the files here", 0},
            {"into", OPTION_INTO, "RUN", 0,
             "Join them with this recording of the same job, in a new session beside it", 0},
            {0},
        },
    .parser = parse_option,
    .args_doc = "FILE... -o DIR\nFILE... --into RUN",
    .doc = "Reads other profilers' files, for `stallplane report` and XProf.\v"
           "A FILE is torch.profiler's JSON, or the .xplane.pb of TensorFlow or JAX, gzipped or "
           "not, or a directory of them; - is standard input. "
           "Name several for the ranks of a job, or for a profiler's cycles.\n\n"
           "Examples:\n"
           "  stallplane import traces/*.json.gz -o " DEFAULT_LOGDIR "\n"
           "  stallplane import trace.json --into " DEFAULT_LOGDIR,
};

static void import_deinit(struct import *import)
{
    vector_for_each (profile, &import->profiles)
        profile_deinit(profile);
    vector_deinit(&import->profiles);
    string_pool_deinit(&import->paths);
    event_store_deinit(&import->store);
}

static struct error *read_file(struct import *import, const char *path)
{
    vector_push(&import->profiles, (struct profile){0});
    return profile_read(vector_last(&import->profiles), intern(&import->paths, path),
                        &import->store);
}

static int is_xspace(const struct dirent *entry)
{
    return *entry->d_name != '.' && ends_with(entry->d_name, ".xplane.pb");
}

static int is_json(const struct dirent *entry)
{
    return *entry->d_name != '.' &&
           (ends_with(entry->d_name, ".json") || ends_with(entry->d_name, ".json.gz"));
}

/* JAX writes each profile in both forms, and the XSpace is the one to read. */
static struct error *read_file_or_directory(struct import *import, const char *path)
{
    struct dirent **entries = NULL;
    int count = strcmp(path, "-") == 0 ? -1 : scandir(path, &entries, is_xspace, versionsort);
    struct error *error = NULL;

    if (!count) {
        free(take(entries));
        count = scandir(path, &entries, is_json, versionsort);
    }
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *file = format_string("%s/%s", path, entries[i]->d_name);

        error = error ?: read_file(import, file);
        free(entries[i]);
    }
    free(entries);
    return count > 0 ? error : read_file(import, path);
}

static struct error *import_init(struct import *import, const struct options *options)
{
    struct error *error = event_store_init(&import->store);

    for (size_t i = 0; !error && i < options->file_count; i++)
        error = read_file_or_directory(import, options->files[i]);
    return error ?: profiles_sort(import->profiles.items, import->profiles.count);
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
};

static struct error *produce_conversion(struct capture_writer *writer, void *context)
{
    struct process_profiles *process = context;

    return profiles_convert(process->profiles, process->count, writer);
}

static struct error *convert(struct import *import, const char *logdir, struct new_session *session)
{
    struct error *error = new_session_init(session, logdir);

    for (size_t done = 0, count; !error && done < import->profiles.count; done += count) {
        struct profile *profiles = import->profiles.items + done;

        count = profiles_of_first_process(profiles, import->profiles.count - done);
        AUTO_FREE char *name = capture_name(profiles, count == import->profiles.count);
        error = new_session_add(session, name, produce_conversion,
                                &(struct process_profiles){profiles, count});
    }
    return error;
}

static struct error *write_session(const struct options *options, struct new_session *session)
{
    CLEANUP(import_deinit) struct import import = {.store.fd = -1};
    AUTO_FREE char *capture_path = NULL;
    struct error *error =
        (options->run ? run_find(options->run, &capture_path) : run_check_path(options->logdir))
            ?: import_init(&import, options);

    if (error)
        return error;
    if (options->run)
        return import_into(options->run, import.profiles.items, import.profiles.count, session);
    warn_of_logdir(options->logdir, stderr);
    return convert(&import, options->logdir, session);
}

int import_command(int argc, char **argv)
{
    CLEANUP(new_session_deinit) struct new_session session = {0};
    struct options options = {0};

    argp_parse(&parser, argc, argv, 0, NULL, &options);
    if (complain(write_session(&options, &session)))
        return EXIT_FAILURE;
    session.is_kept = true;
    if (options.run)
        print_line(stderr,
                   "stallplane: both are in a new session, %s; the recording's own is unchanged",
                   session.directory);
    return complain(publish_session(session.directory, stdout));
}
