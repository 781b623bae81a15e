// SPDX-License-Identifier: BSD-2-Clause
#include <argp.h>

#include "capture/run_directory.h"
#include "cli/commands.h"
#include "cli/import_into.h"
#include "cli/inputs.h"
#include "cli/publish.h"
#include "export/text/terminal.h"
#include "import/conversion.h"
#include "import/profile_set.h"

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
    .doc =
        "Reads other profilers' files, for `stallplane report` and XProf.\v"
        "A FILE is torch.profiler's JSON, or the .xplane.pb of TensorFlow or JAX, or a directory, "
        "zip or tar of them. It may be packed with gzip, zstd, xz or bzip2; - is standard input. "
        "Name several for the ranks of a job, or for a profiler's cycles.\n\n"
        "Examples:\n"
        "  stallplane import traces/*.json.gz -o " DEFAULT_LOGDIR "\n"
        "  stallplane import trace.json --into " DEFAULT_LOGDIR,
};

/* Deinit the set even if this fails. */
static struct error *read_files(const struct options *options, struct profile_set *set)
{
    struct error *error = profile_set_init(set);

    for (size_t i = 0; !error && i < options->file_count; i++)
        error = profile_set_add(set, options->files[i]);
    if (error)
        return error;
    warn_of_skipped_files(set);
    return profiles_sort(set->profiles.items, set->profiles.count);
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

static struct error *convert(struct profile_set *import, const char *logdir,
                             struct new_session *session)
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
    AUTO_FREE char *capture_path = NULL;
    struct error *error =
        options->run ? run_find(options->run, &capture_path) : run_check_path(options->logdir);

    if (error)
        return error;
    CLEANUP(profile_set_deinit) struct profile_set import;

    error = read_files(options, &import);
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
