// SPDX-License-Identifier: BSD-2-Clause
/* `stallplane diff`: compares the steps of two runs. */
#include "export/diff.h"

#include <argp.h>
#include <math.h>

#include "base/files.h"
#include "cli/inputs.h"

#define EXIT_OVER_LIMIT 3

enum {
    OPTION_JSON = 256,
    OPTION_FAIL_OVER,
    OPTION_STEPS
};

struct options {
    char *runs[SIDES];
    bool is_json;
    bool has_limit;
    double limit_percent;
    bool picks_steps;
    struct step_numbers steps;
};

static bool parse_percent(const char *text, double *percent)
{
    size_t length = strspn(text, "0123456789.");
    char *end;

    *percent = strtod(text, &end);
    return length && end == text + length && (!*end || strcmp(end, "%") == 0) && isfinite(*percent);
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;

    switch (key) {
    case OPTION_JSON:
        options->is_json = true;
        return 0;
    case OPTION_FAIL_OVER:
        options->has_limit = true;
        if (!parse_percent(argument, &options->limit_percent))
            argp_error(state, "--fail-over takes a percentage of 0 or more, such as 20");
        return 0;
    case OPTION_STEPS:
        options->picks_steps = true;
        options->steps = parse_steps_option(argument, state);
        return 0;
    case ARGP_KEY_ARG:
        if (state->arg_num >= SIDES)
            return ARGP_ERR_UNKNOWN;
        options->runs[state->arg_num] = argument;
        return 0;
    case ARGP_KEY_END:
        if (state->arg_num < SIDES)
            argp_error(state, "BEFORE and AFTER are both needed");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp parser = {
    .options =
        (const struct argp_option[]){
            {"json", OPTION_JSON, NULL, 0, "Print the comparison as JSON", 0},
            {"fail-over", OPTION_FAIL_OVER, "PERCENT", 0,
             "Exit with 3 if steps are this much slower and the change exceeds the noise, or if "
             "AFTER hangs",
             0},
            {"steps", OPTION_STEPS, "FIRST:LAST", 0, STEPS_HELP, 0},
            {0},
        },
    .parser = parse_option,
    .args_doc = "BEFORE AFTER",
    .doc = "Says whether steps became faster or slower, and why.\v" RUN_HELP "\n\n"
           "Example:\n"
           "  stallplane record -o before -- python train.py\n"
           "  stallplane record -o after -- python train.py --workers 8\n"
           "  stallplane diff before after --fail-over 20",
};

static struct error *open_run(struct compared_run *run, char *name, const struct options *options)
{
    AUTO_INPUTS struct inputs inputs = {0};
    struct error *error = inputs_find(&inputs, &name, 1);

    run->name = name;
    run->set.wanted = options->picks_steps ? &options->steps : NULL;
    if (!error)
        inputs_open_all(&inputs, &run->set);
    return error;
}

struct diff_request {
    const struct options *options;
    const struct comparison *comparison;
};

static struct error *produce_diff(FILE *out, void *context)
{
    const struct diff_request *request = context;
    const struct options *options = request->options;
    const double *limit_percent = options->has_limit ? &options->limit_percent : NULL;

    if (options->is_json)
        diff_write_json(request->comparison, limit_percent, out);
    else
        diff_write_text(request->comparison, limit_percent, out);
    return NULL;
}

int diff_command(int argc, char **argv)
{
    struct options options = {0};
    CLEANUP(comparison_deinit) struct comparison comparison = {0};
    struct error *error = NULL;

    argp_parse(&parser, argc, argv, 0, NULL, &options);
    for (enum side side = 0; side < SIDES && !error; side++)
        error = open_run(&comparison.runs[side], options.runs[side], &options);
    if (!error)
        error = comparison_make(&comparison);
    struct diff_request request = {.options = &options, .comparison = &comparison};

    if (!error)
        error = write_file("-", produce_diff, &request);
    /* An inconclusive comparison must not pass a CI check that relies on --fail-over. */
    if (!error && options.has_limit &&
        comparison_inconclusive_reason(&comparison, options.limit_percent))
        error = error_new("--fail-over needs %s",
                          comparison_inconclusive_reason(&comparison, options.limit_percent));
    if (complain(error))
        return EXIT_FAILURE;
    if (options.has_limit && comparison_exceeds(&comparison, options.limit_percent))
        return EXIT_OVER_LIMIT;
    return EXIT_SUCCESS;
}
