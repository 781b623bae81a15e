// SPDX-License-Identifier: BSD-2-Clause
/* `stallplane import`: converts other profilers' files to captures, or merges them with a run. */
#include <argp.h>

#include "analyze/summary/summarize.h"
#include "base/files.h"
#include "base/text.h"
#include "capture/run_directory.h"
#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/publish.h"
#include "export/text/terminal.h"
#include "formats/capture.h"
#include "import/conversion.h"
#include "import/merge.h"
#include "import/new_session.h"
#include "import/profile_set.h"

#define MAX_HOST_BYTES 100

enum {
    OPTION_INTO = 256
};

struct options {
    char **files;
    size_t file_count;
    const char *logdir;
    const char *run; /* the argument of --into */
};

/* NOLINTNEXTLINE(readability-non-const-parameter): argp's signature */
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
        else if ((options->logdir != NULL) == (options->run != NULL))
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
            {"logdir", 'o', "DIR", 0, "Convert the files into a new session in this directory", 0},
            {"into", OPTION_INTO, "RUN", 0,
             "Merge the files with this recording of the same job, into a new session beside it",
             0},
            {0},
        },
    .parser = parse_option,
    .args_doc = "FILE... -o DIR\nFILE... --into RUN",
    .doc =
        "Reads other profilers' files, for `stallplane report` and XProf.\v"
        "A FILE is torch.profiler's JSON, or the .xplane.pb of TensorFlow or JAX, or a directory, "
        "zip or tar of them. It may be compressed with gzip, zstd, xz or bzip2; - is standard "
        "input. Give several files for the ranks of a job, or for a profiler's cycles.\n\n"
        "Examples:\n"
        "  stallplane import traces/*.json.gz -o " DEFAULT_LOGDIR "\n"
        "  stallplane import trace.json --into " DEFAULT_LOGDIR,
};

/* The caller must deinit `set` even if this fails. */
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

/* XProf uses a file's name as a host's name, so each process needs a distinct one. */
static char *capture_name(const struct profile *profile, bool is_only_process)
{
    AUTO_FREE char *host = format_string("%.*s", MAX_HOST_BYTES, profile->host ?: "");

    for (char *at = host; *at; at++)
        if (*at <= ' ' || *at > '~' || strchr(":,/\\[*", *at) || (at == host && *at == '.'))
            *at = '_';
    if (profile->has_rank && (!is_only_process || !*host))
        return format_string("%s%srank%u", host, *host ? "-" : "", profile->rank);
    if (profile->pid && !is_only_process)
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

        count = profiles_count_first_process(profiles, import->profiles.count - done);
        AUTO_FREE char *name = capture_name(profiles, count == import->profiles.count);
        error = new_session_add(session, name, produce_conversion,
                                &(struct process_profiles){.profiles = profiles, .count = count});
    }
    return error;
}

struct placed_profile {
    struct profile *profile;
    struct placement placement;
};

/* A capture of the run that --into names, with the profiles to merge into it. */
struct target {
    char *path;
    struct capture_reader *reader;
    struct recording_info info;
    VECTOR(struct placed_profile) profiles;
};
typedef VECTOR(struct target) target_list;

static void targets_deinit(target_list *targets)
{
    vector_for_each (target, targets) {
        vector_deinit(&target->profiles);
        recording_info_deinit(&target->info);
        capture_close_indirect(&target->reader);
        free(target->path);
    }
    vector_deinit(targets);
}

/* Analyses the capture to find the periods in which each process already has recorded steps. */
static struct error *find_recorded_steps(struct target *target)
{
    AUTO_SUMMARY struct summary summary;
    struct error *error =
        summary_init(&summary, target->reader, (struct summary_options){.wanted = &ALL_STEPS});

    for (size_t i = 0; !error && i < summary.loops.count; i++) {
        const struct loop_summary *loop = &summary.loops.items[i];
        struct recorded_process *process =
            hash_ensure(target->info.processes, loop->loop->thread->pid);

        if (loop->loop->method != METHOD_IMPORTED && loop->loop->method != METHOD_IMPORTED_FETCH)
            vector_push(&process->steps, (struct period){
                                             .start_ns = loop->steps.items[0].period.start_ns,
                                             .end_ns = vector_last(&loop->steps)->period.end_ns,
                                         });
    }
    return error;
}

static struct error *add_target(target_list *targets, const char *path)
{
    if (run_is_recording(path))
        return error_new("%s is still being recorded (import once that has ended)", path);
    vector_push(targets, (struct target){.path = copy_string(path)});
    struct target *target = vector_last(targets);
    struct error *error = capture_open(path, &target->reader);

    if (error)
        return error;
    error = recording_info_init(&target->info, target->reader);
    if (error)
        return error;
    return find_recorded_steps(target);
}

static struct error *open_targets(const char *run, target_list *targets)
{
    AUTO_CAPTURES struct capture_list captures = {0};
    struct error *error = run_find_all(run, &captures);

    for (size_t i = 0; !error && i < captures.paths.count; i++)
        error = add_target(targets, captures.paths.items[i]);
    return error;
}

/*
 * Assigns the profile to the first capture that it aligns with. If there is none, returns one
 * capture's error, preferring a capture from the profile's own host because its error is the most
 * useful.
 */
static struct error *assign_to_capture(target_list *targets, struct profile *profile)
{
    AUTO_ERROR struct error *refusal = NULL;

    vector_for_each (target, targets) {
        struct placed_profile placed = {.profile = profile};
        AUTO_ERROR struct error *error =
            merge_align_profile(&target->info, profile, &placed.placement);

        if (!error) {
            vector_push(&target->profiles, placed);
            return NULL;
        }
        if (!refusal || is_from_same_host(&target->info, profile)) {
            error_destroy(refusal);
            refusal =
                error_context(take(error), "cannot join %s with %s", profile->path, target->path);
        }
    }
    return take(refusal);
}

static struct error *produce_merge(struct capture_writer *writer, void *context)
{
    struct target *target = context;

    vector_for_each (placed, &target->profiles) {
        struct error *error =
            merge_add_profile(&target->info, placed->profile, &placed->placement, writer);

        if (error)
            return error;
    }
    return merge_add_recording(&target->info, writer);
}

/*
 * Creates the session in the capture's log directory. If the capture is not in a log directory,
 * uses the directory that holds the capture.
 */
static struct error *create_session_beside(struct new_session *session, const char *capture_path)
{
    int length = (int)(basename(capture_path) - capture_path);
    AUTO_FREE char *logdir = run_logdir(capture_path);

    if (!logdir)
        logdir = format_string("%s%.*s", *capture_path == '/' ? "" : "./", length, capture_path);
    return new_session_init(session, logdir);
}

/*
 * Implements --into. Assigns each profile to the capture that was being recorded at the time,
 * creates `session` beside the run, and writes each of the run's captures into it.
 */
static struct error *import_into(const char *run, struct profile *profiles, size_t count,
                                 struct new_session *session)
{
    CLEANUP(targets_deinit) target_list targets = {0};
    struct error *error = open_targets(run, &targets);

    for (size_t i = 0; !error && i < count; i++)
        error = assign_to_capture(&targets, &profiles[i]);
    if (error)
        return error;

    for (size_t i = 0; !error && i < targets.count; i++) {
        AUTO_FREE char *name = copy_string(basename(targets.items[i].path));

        if (ends_with(name, CAPTURE_SUFFIX))
            name[strlen(name) - strlen(CAPTURE_SUFFIX)] = '\0';
        if (i == 0)
            error = create_session_beside(session, targets.items[i].path);
        if (!error)
            error = new_session_add(session, name, produce_merge, &targets.items[i]);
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
