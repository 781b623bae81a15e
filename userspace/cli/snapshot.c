// SPDX-License-Identifier: BSD-2-Clause
/*
 * `stallplane snapshot`: saves the daemon's history as a run. The daemon is sent a descriptor to
 * write to, never a path.
 */
#include <argp.h>

#include "base/units.h"
#include "capture/run_directory.h"
#include "cli/commands.h"
#include "cli/publish.h"
#include "recording/daemon_client.h"

enum {
    OPTION_SOCKET = 256,
    OPTION_LAST,
};

struct options {
    const char *logdir;
    const char *socket;
    uint64_t last_ns; /* how much recent history to save; 0 for all */
};

/* NOLINTNEXTLINE(readability-non-const-parameter): argp's signature */
static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;

    if (key == 'o')
        options->logdir = argument;
    else if (key == OPTION_SOCKET)
        options->socket = argument;
    else if (key == ARGP_KEY_END && (!options->logdir || !*options->logdir))
        argp_error(state, "give -o and a directory to write to");
    else if (key != OPTION_LAST)
        return ARGP_ERR_UNKNOWN;
    else if (!parse_duration_or_seconds(argument, &options->last_ns) || !options->last_ns)
        argp_error(state, "'%s' is not a duration: write 500ms, 30s or 2m", argument);
    return 0;
}

static const struct argp parser = {
    .options =
        (const struct argp_option[]){
            {"logdir", 'o', "DIR", 0, "The log directory to write to", 0},
            {"last", OPTION_LAST, "TIME", 0, "Only the latest part of the history: 30s, 2m", 0},
            {"socket", OPTION_SOCKET, "PATH", 0, SOCKET_HELP, 0},
            {0},
        },
    .parser = parse_option,
    .args_doc = "-o DIR",
    .doc = "Saves the daemon's recent history as a run, and prints its report.\v"
           "The history holds every user's activity, so this command is only for root and the "
           "daemon's own user.\n\n"
           "Example:\n"
           "  sudo stallplane snapshot --last 2m -o " DEFAULT_LOGDIR,
};

int snapshot_command(int argc, char **argv)
{
    struct options options = {0};
    AUTO_FREE char *capture_path = NULL;
    AUTO_CLOSE int capture_fd = -1;

    argp_parse(&parser, argc, argv, 0, NULL, &options);
    if (complain(run_create(options.logdir, &capture_path, &capture_fd)))
        return EXIT_FAILURE;
    if (complain(error_context(
            daemon_get_snapshot(daemon_socket_path(options.socket), options.last_ns, capture_fd),
            "cannot take a snapshot"))) {
        run_discard(capture_path);
        return EXIT_FAILURE;
    }
    close_indirect(&capture_fd);
    warn_of_logdir(options.logdir, stderr);
    return complain(publish(capture_path, stdout));
}
