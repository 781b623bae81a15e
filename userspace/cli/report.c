// SPDX-License-Identifier: BSD-2-Clause
/* `stallplane report`: prints the report of one or more runs as text, JSON or HTML. */
#include "export/report.h"

#include <argp.h>

#include "base/files.h"
#include "base/text.h"
#include "capture/run_directory.h"
#include "cli/inputs.h"
#include "cli/publish.h"
#include "export/html/html.h"

enum {
    OPTION_JSON = 256,
    OPTION_HTML,
    OPTION_REDACT,
    OPTION_STEPS
};

struct options {
    char **runs;
    size_t run_count;
    bool is_json;
    const char *html_path;
    bool redacts;
    bool picks_steps;
    struct step_numbers steps;
};

/* NOLINTNEXTLINE(readability-non-const-parameter): argp's signature */
static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;

    if (key == OPTION_JSON) {
        options->is_json = true;
    } else if (key == OPTION_HTML) {
        options->html_path = argument;
    } else if (key == OPTION_REDACT) {
        options->redacts = true;
    } else if (key == ARGP_KEY_SUCCESS && options->is_json && options->html_path) {
        argp_error(state, "choose one of --json and --html");
    } else if (key == OPTION_STEPS) {
        options->picks_steps = true;
        options->steps = parse_steps_option(argument, state);
    } else if (key == ARGP_KEY_ARGS) {
        options->runs = state->argv + state->next;
        options->run_count = (size_t)(state->argc - state->next);
    } else {
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp parser = {
    .options =
        (const struct argp_option[]){
            {"json", OPTION_JSON, NULL, 0, "Print the report as JSON, with every step and thread",
             0},
            {"html", OPTION_HTML, "FILE", 0, "Write a page with graphs, which opens offline", 0},
            {"redact", OPTION_REDACT, NULL, 0, REDACT_HELP, 0},
            {"steps", OPTION_STEPS, "FIRST:LAST", 0, STEPS_HELP, 0},
            {0},
        },
    .parser = parse_option,
    .args_doc = "[RUN...]",
    .doc = "Says where a recording's step time went.\v" RUN_HELP " The "
           "default is ./" DEFAULT_LOGDIR
           ". The ranks of a distributed job are combined, even from several hosts.\n\n"
           "Examples:\n"
           "  stallplane report --redact --html report.html\n"
           "  stallplane report host1-logs host2-logs\n"
           "  stallplane report --json | jq '.loops[0].input_share'",
};

struct report_request {
    const struct options *options;
    struct inputs *inputs;
};

static char *viewer_command_for_traces(const struct options *options)
{
    AUTO_FREE char *files = runs_for_shell(options->runs, options->run_count);

    if (options->redacts || strcmp(options->runs[0], "-") == 0)
        return NULL;
    return format_string(
        "stallplane import %s -o " DEFAULT_LOGDIR " && xprof --logdir " DEFAULT_LOGDIR, files);
}

static struct error *report_on_one(FILE *out, const struct options *options, struct inputs *inputs)
{
    AUTO_RUN struct run run = {
        .picks_steps = options->picks_steps,
        .steps = options->steps,
        .spools_steps = options->html_path != NULL,
    };
    struct error *error = inputs_open_one(inputs, &run);

    if (!error)
        error = run_analyse(&run);
    if (error)
        return error;
    if (options->html_path)
        return report_write_html(&run.summary, run.reader, out);
    AUTO_FREE char *viewer = NULL, *logdir = NULL;

    if (inputs->captures.paths.count) {
        viewer = run_viewer_command(&run, false);
        logdir = run_logdir(run.capture_path);
    } else {
        viewer = viewer_command_for_traces(options);
    }
    if (logdir)
        warn_of_logdir(logdir, stderr);
    if (options->is_json)
        report_write_json(&run.summary, viewer, out);
    else
        report_write_text(&run.summary, viewer, out);
    return NULL;
}

static struct error *produce_report(FILE *out, void *context)
{
    const struct report_request *request = context;
    const struct options *options = request->options;

    if (inputs_count(request->inputs) == 1)
        return report_on_one(out, options, request->inputs);
    AUTO_CAPTURE_SET struct capture_set set = {
        .wanted = options->picks_steps ? &options->steps : NULL,
        .spools_steps = options->html_path != NULL,
    };

    inputs_open_all(request->inputs, &set);
    struct error *error = capture_set_analyse(&set);

    if (error)
        return error;
    if (options->html_path)
        return capture_set_write_html(&set, out);
    AUTO_FREE char *viewer = NULL;

    if (!request->inputs->captures.paths.count)
        viewer = viewer_command_for_traces(options);
    else if (!options->redacts)
        viewer = runs_viewer_command(options->runs, options->run_count, &set);
    if (options->is_json)
        return capture_set_write_json(&set, viewer, out);
    return capture_set_write_text(&set, viewer, out);
}

/* Catches `report --html RUN`, where the user forgot FILE and the page would overwrite RUN. */
static struct error *check_html_path(const char *path, const struct inputs *inputs)
{
    if (path && access(path, F_OK) == 0 &&
        (ends_with(path, ".stallplane") || inputs_include(inputs, path)))
        return error_new("%s is a capture (give --html the name of a new file)", path);
    return NULL;
}

int report_command(int argc, char **argv)
{
    struct options options = {.runs = (char *[]){DEFAULT_LOGDIR}, .run_count = 1};
    AUTO_INPUTS struct inputs inputs = {0};
    struct report_request request = {.options = &options, .inputs = &inputs};

    argp_parse(&parser, argc, argv, 0, NULL, &options);
    if (options.redacts)
        inputs.redaction = redaction_create();
    if (complain(inputs_find(&inputs, options.runs, options.run_count)) ||
        complain(check_html_path(options.html_path, &inputs)))
        return EXIT_FAILURE;
    return complain(write_file(options.html_path ?: "-", produce_report, &request));
}
