// SPDX-License-Identifier: BSD-2-Clause
#include "export/report.h"

#include <argp.h>

#include "base/files.h"
#include "capture/run_directory.h"
#include "cli/commands.h"
#include "cli/publish.h"

enum {
    OPTION_JSON = 256,
    OPTION_STEPS
};

struct options {
    const char *run;
    bool is_json;
    bool picks_steps;
    struct step_numbers steps;
};

/* NOLINTNEXTLINE(readability-non-const-parameter): argp's signature */
static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;

    if (key == OPTION_JSON) {
        options->is_json = true;
    } else if (key == OPTION_STEPS) {
        options->picks_steps = true;
        options->steps = parse_steps_option(argument, state);
    } else if (key == ARGP_KEY_ARG && !options->run) {
        options->run = argument;
    } else {
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp parser = {
    .options =
        (const struct argp_option[]){
            {"json", OPTION_JSON, NULL, 0, "Every step and thread, for programs to read", 0},
            {"steps", OPTION_STEPS, "FIRST:LAST", 0, STEPS_HELP, 0},
            {0},
        },
    .parser = parse_option,
    .args_doc = "[RUN]",
    .doc = "Says where a recording's step time went.\v"
           "RUN is a capture, or any directory above one, which means its newest session. The "
           "default is ./" DEFAULT_LOGDIR ".\n\n"
           "Example:\n"
           "  stallplane report --json | jq '.loops[0].input_share'",
};

struct report_job {
    const struct run *run;
    bool is_json;
};

static struct error *produce_report(FILE *out, void *context)
{
    const struct report_job *job = context;
    AUTO_FREE char *viewer = run_viewer_command(job->run);
    AUTO_FREE char *logdir = run_logdir(job->run->capture_path);

    if (logdir)
        warn_of_logdir(logdir, stderr);
    (job->is_json ? report_write_json : report_write_text)(&job->run->summary, viewer, out);
    return NULL;
}

int report_command(int argc, char **argv)
{
    struct options options = {0};

    argp_parse(&parser, argc, argv, 0, NULL, &options);
    AUTO_RUN struct run run = {options.picks_steps, options.steps};

    return complain(run_open(&run, options.run ?: DEFAULT_LOGDIR)
                        ?: run_analyse(&run)
                        ?: write_file("-", produce_report, &(struct report_job){&run, options.is_json}));
}
