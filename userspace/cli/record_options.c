// SPDX-License-Identifier: BSD-2-Clause
#include "cli/record_options.h"

#include <argp.h>

#include "base/text.h"
#include "base/units.h"
#include "capture/schema.h"
#include "cli/commands.h"
#include "collect/job.h"

enum {
    OPTION_LEVEL = 256,
    OPTION_STEP_RANGE,
    OPTION_NO_SUDO
};

static enum level parse_level(const char *name, struct argp_state *state)
{
    for (enum level level = LEVEL_LIGHT; level <= LEVEL_FULL; level++)
        if (strcmp(name, level_names[level]) == 0)
            return level;
    argp_error(state, "'%s' is not a level: choose light, normal or full", name);
    return LEVEL_NORMAL;
}

/* The script or the program. Other arguments may hold secrets, so they stay out of the capture. */
static const char *title_of(char *const *command)
{
    for (char *const *word = command; *word; word++) {
        if (word != command && word[1] && strcmp(*word, "-m") == 0 &&
            starts_with(basename(*command), "python"))
            return word[1];
        if (ends_with(*word, ".py") && **word != '-' && !strchr(*word, '\n'))
            return basename(*word);
    }
    return basename(*command);
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct record_options *options = state->input;
    struct collector_request *request = &options->request;

    switch (key) {
    case 'o':
        if (!*argument)
            argp_error(state, "-o needs the name of a directory");
        options->logdir = argument;
        return 0;
    case 'd':
        if (!parse_duration(argument, &options->duration_ns) || !options->duration_ns)
            argp_error(state, "'%s' is not a duration: write 500ms, 30s or 2m", argument);
        return 0;
    case OPTION_LEVEL:
        request->level = parse_level(argument, state);
        return 0;
    case OPTION_STEP_RANGE:
        if (!*argument || strlen(argument) >= sizeof(request->step_range))
            argp_error(state, "--step-range takes a name of 1 to 255 bytes");
        snprintf(request->step_range, sizeof(request->step_range), "%s", argument);
        return 0;
    case OPTION_NO_SUDO:
        options->may_use_sudo = false;
        return 0;
    case 'v':
        options->is_verbose = true;
        return 0;
    case ARGP_KEY_ARGS:
        options->command = state->argv + state->next;
        snprintf(request->title, sizeof(request->title), "%s", title_of(options->command));
        return 0;
    case ARGP_KEY_NO_ARGS:
        argp_error(state, "name the command to record, after --");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp parser = {
    .options =
        (const struct argp_option[]){
            {"logdir", 'o', "DIR", 0, "Where to write (default ./" DEFAULT_LOGDIR ")", 0},
            {"duration", 'd', "TIME", 0,
             "End the recording, never the job, after this long: 500ms, 30s, 2m", 0},
            {"level", OPTION_LEVEL, "LEVEL", 0,
             "light: steps, sums per thread and long waits. normal (default): every context "
             "switch, "
             "syscall sums, slow syscalls and the GPU. full: every syscall too",
             0},
            {"step-range", OPTION_STEP_RANGE, "NAME", 0,
             "NVTX ranges with this name, less a trailing number, are the steps", 0},
            {"no-sudo", OPTION_NO_SUDO, NULL, 0,
             "Never try sudo; without privileges, record only GPU work and marked steps", 0},
            {"verbose", 'v', NULL, 0, "Show what libbpf and the kernel say about the probes", 0},
            {0},
        },
    .parser = parse_option,
    .args_doc = "-- COMMAND...",
    .doc = "Runs a command, and records it and all its descendants.\v"
           "The summary goes to standard error. The exit status is the command's, or 128 + N if "
           "signal N ended it; 125 if recording could not begin, 126 if the command cannot be run "
           "and 127 if it was not found.\n\n"
           "Examples:\n"
           "  stallplane record -- python train.py\n"
           "  stallplane record -d 30s -o /tmp/run1 -- torchrun train.py",
};

void record_options_parse(int argc, char **argv, struct record_options *options)
{
    *options = (struct record_options){
        .logdir = DEFAULT_LOGDIR,
        .may_use_sudo = true,
        .request.level = LEVEL_NORMAL,
    };
    /* Every other status may be the job's. */
    argp_err_exit_status = EXIT_OWN_FAILURE;
    argp_parse(&parser, argc, argv, ARGP_IN_ORDER, NULL, options);
}
