// SPDX-License-Identifier: BSD-2-Clause
/* `stallplane what-if`: predicts what a change to a recorded job would gain. */
#include "export/what_if.h"

#include <argp.h>
#include <math.h>

#include "analyze/summary/loop_replay.h"
#include "analyze/summary/summarize.h"
#include "base/files.h"
#include "base/text.h"
#include "cli/inputs.h"
#include "export/text/terminal.h"

#define MIN_CPUS 0.01
#define MAX_CPUS 4096
#define MIN_MODEL_SPEED 0.001
#define MAX_MODEL_SPEED 1e6

enum {
    OPTION_WITHOUT = 256,
    OPTION_WORKERS,
    OPTION_CPUS,
    OPTION_MODEL_SPEED,
    OPTION_STEPS,
    OPTION_JSON
};

struct options {
    char **runs;
    size_t run_count;
    struct what_if change;
    bool is_json;
    bool picks_steps;
    struct step_numbers steps;
};

static enum category parse_cause(const char *name, struct argp_state *state)
{
    AUTO_FREE char *known = NULL;
    AUTO_FREE char *safe = text_for_terminal(name);

    for (enum category category = 0; category < CATEGORY_COUNT; category++) {
        if (!is_cause(category))
            continue;
        if (strcmp(name, category_info[category].key) == 0)
            return category;
        text_append(&known, ", ", category_info[category].key);
    }
    if (is_listed(" compute gpu_busy ", name))
        argp_error(state, "%s is the model's own work, not a cause (use --model-speed)", safe);
    else
        argp_error(state, "'%s' is not a cause (the causes are %s)", safe, known);
    return CATEGORY_COMPUTE;
}

static double parse_number(const char *text, double least, double most, const char *complaint,
                           struct argp_state *state)
{
    char *end;
    double number = strtod(text, &end);

    if (!*text || *end || !isfinite(number) || number < least || number > most)
        argp_error(state, "%s, from %.9g to %.9g", complaint, least, most);
    return number;
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;
    struct what_if *change = &options->change;
    uint64_t workers = 0;

    switch (key) {
    case OPTION_WITHOUT:
        for (const char *name; (name = strsep(&argument, ","));)
            change->removed |= CATEGORY_BIT(parse_cause(name, state));
        return 0;
    case OPTION_WORKERS:
        if (!parse_unsigned(argument, &workers) || workers > MAX_WORKERS)
            argp_error(state, "--workers takes a whole number, from 0 to %d", MAX_WORKERS);
        change->sets_workers = true;
        change->workers = (unsigned)workers;
        return 0;
    case OPTION_CPUS:
        change->cpus = parse_number(argument, MIN_CPUS, MAX_CPUS, "--cpus takes a number", state);
        return 0;
    case OPTION_MODEL_SPEED:
        change->model_speed = parse_number(argument, MIN_MODEL_SPEED, MAX_MODEL_SPEED,
                                           "--model-speed takes a factor such as 10", state);
        return 0;
    case OPTION_STEPS:
        options->picks_steps = true;
        options->steps = parse_steps_option(argument, state);
        return 0;
    case OPTION_JSON:
        options->is_json = true;
        return 0;
    case ARGP_KEY_ARGS:
        options->runs = state->argv + state->next;
        options->run_count = (size_t)(state->argc - state->next);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp parser = {
    .options =
        (const struct argp_option[]){
            {"without", OPTION_WITHOUT, "CAUSE,...", 0,
             "These causes are gone; name them as the report does", 0},
            {"workers", OPTION_WORKERS, "N", 0, "The loader has N workers", 0},
            {"cpus", OPTION_CPUS, "N", 0, "The job, or each rank, may use N CPUs", 0},
            {"model-speed", OPTION_MODEL_SPEED, "FACTOR", 0,
             "The model runs this many times as fast, as on an accelerator", 0},
            {"steps", OPTION_STEPS, "FIRST:LAST", 0, STEPS_HELP, 0},
            {"json", OPTION_JSON, NULL, 0, "Print the answer as JSON", 0},
            {0},
        },
    .parser = parse_option,
    .args_doc = "[RUN...]",
    .doc = "Predicts what a change would gain, by replaying a recording with that change.\v"
           "The changes combine. With none, it checks the replay against the recording. " RUN_HELP
           " The default is ./" DEFAULT_LOGDIR ".\n\n"
           "Examples:\n"
           "  stallplane what-if --workers 8\n"
           "  stallplane what-if --without network,logging\n"
           "  stallplane what-if --model-speed 20 --workers 12 --cpus 16",
};

struct request {
    const struct options *options;
    struct capture_set *set;
};

/* Summarises the capture that has the loop to replay, and sets `chosen` to that loop or to NULL. */
static struct error *summarise(const struct request *request, struct summary *summary,
                               const struct rank_loop **chosen)
{
    struct capture_set *set = request->set;
    bool is_single = set->captures.count == 1;
    struct error *error = is_single ? summary_init(summary, set->captures.items[0].reader,
                                                   (struct summary_options){.wanted = set->wanted})
                                    : capture_set_analyse(set);

    if (error)
        return error;
    *chosen =
        loop_to_replay(is_single ? summary->join.ranks : &set->ranks, &request->options->change);
    return *chosen && !is_single ? capture_set_summarise(set, (*chosen)->capture, summary) : NULL;
}

static struct error *produce_answer(FILE *out, void *context)
{
    const struct request *request = context;
    const struct options *options = request->options;
    AUTO_SUMMARY struct summary summary = {0};
    struct what_if_answer answer = {.change = &options->change};
    struct error *error = summarise(request, &summary, &answer.loop);

    if (error)
        return error;
    vector_for_each (problem, &request->set->unread)
        print_line(stderr, "stallplane: %s", *problem);
    vector_for_each (loop, &summary.loops) {
        if (!answer.loop || loop->loop->index != answer.loop->index)
            continue;
        answer.steps = loop->totals.steps;
        answer.check = replay_check(loop->replay);
        answer.prediction = replay_predict(loop->replay, answer.change);
        if (options->is_json)
            what_if_write_json(&answer, out);
        else
            what_if_write_text(&answer, out);
        return NULL;
    }
    return error_new("%s has no steps to replay (`stallplane report` says why)", options->runs[0]);
}

int what_if_command(int argc, char **argv)
{
    struct options options = {.runs = (char *[]){DEFAULT_LOGDIR}, .run_count = 1};
    AUTO_INPUTS struct inputs inputs = {0};
    AUTO_CAPTURE_SET struct capture_set set = {0};
    struct request request = {.options = &options, .set = &set};

    argp_parse(&parser, argc, argv, 0, NULL, &options);
    if (complain(inputs_find(&inputs, options.runs, options.run_count)))
        return EXIT_FAILURE;
    set.wanted = options.picks_steps ? &options.steps : NULL;
    inputs_open_all(&inputs, &set);
    return complain(write_file("-", produce_answer, &request));
}
