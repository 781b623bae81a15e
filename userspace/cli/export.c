// SPDX-License-Identifier: BSD-2-Clause
/* `stallplane export`: writes runs in other formats. */
#include <argp.h>
#include <sys/stat.h>

#include "base/files.h"
#include "base/progress.h"
#include "base/text.h"
#include "base/units.h"
#include "capture/run_directory.h"
#include "capture/text_form.h"
#include "cli/inputs.h"
#include "cli/publish.h"
#include "export/gzip.h"
#include "export/json/rows.h"
#include "export/profiles.h"
#include "export/text/terminal.h"
#include "export/timeline/chrome.h"
#include "export/xspace/xspace.h"

/* The largest --max-events. It keeps an XSpace well below protobuf's limit of 2 GiB. */
#define MAX_EVENTS_LIMIT 10000000

enum {
    OPTION_FORMAT = 256,
    OPTION_MAX_EVENTS,
    OPTION_REDACT,
    OPTION_STEPS
};

struct options {
    char **runs;
    size_t run_count;
    const char *output;
    const struct format *format;
    uint64_t max_events;
    bool redacts;
    bool picks_steps;
    struct step_numbers steps;
};

/* An export that needs no seeking, and so may go to a pipe. */
struct stream_export {
    struct run *run;
    file_producer *produce;
    bool is_compressed;
    uint64_t max_events;
    char *omission;                /* set to a note about what the export left out, if anything */
    const struct capture_set *set; /* analysed captures, to export if `run` is NULL */
};

static struct error *produce_chrome(FILE *out, void *context)
{
    struct stream_export *stream = context;

    return chrome_write(&stream->run->summary, stream->run->reader, stream->max_events, out,
                        &stream->omission);
}

static struct error *produce_folded(FILE *out, void *context)
{
    const struct stream_export *stream = context;

    return folded_write(&stream->run->summary, stream->run->reader, out);
}

static struct error *produce_pprof(FILE *out, void *context)
{
    const struct stream_export *stream = context;

    return pprof_write(&stream->run->summary, stream->run->reader, out);
}

static struct error *produce_rows(FILE *out, void *context)
{
    const struct stream_export *stream = context;

    return rows_write(&stream->run->summary, stream->run->reader, stream->run->capture_path, out);
}

static struct error *produce_rows_of_set(FILE *out, void *context)
{
    const struct capture_set *set = ((const struct stream_export *)context)->set;
    struct error *error = NULL;

    for (size_t i = 0; i < set->captures.count && !error; i++) {
        const struct set_capture *capture = &set->captures.items[i];
        AUTO_SUMMARY struct summary summary = {0};

        error = capture_set_summarise(set, i, &summary);
        if (!error)
            error = rows_write(&summary, capture->reader, capture->path, out);
    }
    return error;
}

static struct error *produce_stream(FILE *out, void *context)
{
    struct stream_export *stream = context;

    if (stream->is_compressed && isatty(fileno(out)))
        return error_new("that format is compressed, and this is a terminal (give -o a file)");
    struct error *error = stream->run ? run_analyse(stream->run) : NULL;

    if (error)
        return error;
    if (stream->is_compressed)
        return produce_gzipped(out, stream->produce, stream);
    return stream->produce(out, stream);
}

/* Analyses `stream.run` first, if it is set. A path that ends in .gz turns on compression. */
static struct error *write_stream(const char *path, struct stream_export stream)
{
    stream.is_compressed |= ends_with(path, ".gz");
    struct error *error = write_file(path, produce_stream, &stream);

    if (!error && stream.omission)
        print_line(stderr, "stallplane: %s", stream.omission);
    free(stream.omission);
    return error;
}

static struct error *export_xspace(struct run *run, const struct options *options)
{
    struct error *error = run_analyse(run);

    if (error)
        return error;
    return run_write_xspace(run, options->output, options->max_events);
}

static struct error *export_chrome(struct run *run, const struct options *options)
{
    return write_stream(options->output, (struct stream_export){.run = run,
                                                                .produce = produce_chrome,
                                                                .max_events = options->max_events});
}

static struct error *export_pprof(struct run *run, const struct options *options)
{
    run->spools_steps = true;
    return write_stream(
        options->output,
        (struct stream_export){.run = run, .produce = produce_pprof, .is_compressed = true});
}

static struct error *export_folded(struct run *run, const struct options *options)
{
    run->spools_steps = true;
    return write_stream(options->output,
                        (struct stream_export){.run = run, .produce = produce_folded});
}

static struct error *export_rows(struct run *run, const struct options *options)
{
    return write_stream(options->output,
                        (struct stream_export){.run = run, .produce = produce_rows});
}

static void print_record(void *out, const struct record *record)
{
    text_form_print(out, record);
}

static struct error *produce_text(FILE *out, void *reader)
{
    text_form_print_header(out);
    return capture_read(reader, print_record, out);
}

static struct error *export_text(struct run *run, const struct options *options)
{
    return write_file(options->output, produce_text, run->reader);
}

#define FORMAT_NAMES "xspace, chrome, pprof, folded, rows or text"

static const struct format {
    const char *name;
    struct error *(*export)(struct run *run, const struct options *options);
} formats[] = {
    {"xspace", export_xspace}, {"chrome", export_chrome}, {"pprof", export_pprof},
    {"folded", export_folded}, {"rows", export_rows},     {"text", export_text},
};

static const struct format *find_format(const char *name)
{
    for (size_t i = 0; i < ARRAY_LENGTH(formats); i++)
        if (strcasecmp(formats[i].name, name) == 0)
            return &formats[i];
    return NULL;
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;

    switch (key) {
    case OPTION_FORMAT:
        options->format = find_format(argument);
        if (!options->format)
            argp_error(state, "'%s' is not a format: choose " FORMAT_NAMES, argument);
        return 0;
    case OPTION_MAX_EVENTS:
        if (!parse_unsigned(argument, &options->max_events) || !options->max_events ||
            options->max_events > MAX_EVENTS_LIMIT)
            argp_error(state, "--max-events takes a number from 1 to %d", MAX_EVENTS_LIMIT);
        return 0;
    case OPTION_REDACT:
        options->redacts = true;
        return 0;
    case OPTION_STEPS:
        options->picks_steps = true;
        options->steps = parse_steps_option(argument, state);
        return 0;
    case 'o':
        options->output = argument;
        return 0;
    case ARGP_KEY_ARGS:
        options->runs = state->argv + state->next;
        options->run_count = (size_t)(state->argc - state->next);
        return 0;
    case ARGP_KEY_END:
        if (!options->run_count || !options->format || !options->output)
            argp_error(state, "RUN, --format and -o are all needed");
        else if (options->picks_steps && options->format->export == export_text)
            argp_error(state, "--format text writes every record, so it takes no --steps");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp parser = {
    .options =
        (const struct argp_option[]){
            {"format", OPTION_FORMAT, "FORMAT", 0, FORMAT_NAMES, 0},
            {"output", 'o', "FILE", 0, "The file to write; - is standard output", 0},
            {"max-events", OPTION_MAX_EVENTS, "COUNT", 0,
             "About how many events a timeline may hold (default 500000)", 0},
            {"redact", OPTION_REDACT, NULL, 0, REDACT_HELP, 0},
            {"steps", OPTION_STEPS, "FIRST:LAST", 0, STEPS_HELP, 0},
            {0},
        },
    .parser = parse_option,
    .args_doc =
        "RUN --format FORMAT -o FILE\nRUN... --format xspace -o DIR\nRUN... --format rows -o FILE",
    .doc =
        "Writes a recording in another format.\v" RUN_HELP "\n\n"
        "xspace is a timeline for XProf, and chrome is a timeline for Perfetto. pprof and folded "
        "give time by stack, for flame graphs. rows gives steps, findings and kernels as lines of "
        "JSON, for a database. text gives every record of the capture, one per line. chrome, "
        "folded and rows are compressed if FILE ends in .gz. With xspace, several captures go to a "
        "new session in DIR, where XProf opens them as the hosts of one run.\n\n"
        "Examples:\n"
        "  stallplane export " DEFAULT_LOGDIR " --format chrome -o trace.json.gz\n"
        "  stallplane export host1-logs host2-logs --format xspace -o joined\n"
        "  stallplane export /var/lib/stallplane/runs/* --format rows -o rows.ndjson\n"
        "  stallplane export " DEFAULT_LOGDIR " --format text -o - | less",
};

static struct error *refuse_overwriting_input(const struct inputs *inputs, const char *output)
{
    if (inputs_include(inputs, output))
        return error_new("%s is the capture itself (choose another name with -o)", output);
    return NULL;
}

static struct error *export_one(struct inputs *inputs, const struct options *options)
{
    AUTO_RUN struct run run = {.picks_steps = options->picks_steps, .steps = options->steps};
    struct error *error = inputs_open_one(inputs, &run);

    if (error)
        return error;
    return options->format->export(&run, options);
}

static struct error *analyse_many(struct inputs *inputs, struct capture_set *set)
{
    inputs_open_all(inputs, set);
    struct error *error = capture_set_analyse(set);

    if (!error)
        vector_for_each (reason, &set->unread)
            print_line(stderr, "stallplane: left out: %s", *reason);
    return error;
}

static struct error *export_inputs(struct inputs *inputs, const struct options *options)
{
    AUTO_CAPTURE_SET struct capture_set set = {
        .wanted = options->picks_steps ? &options->steps : NULL,
    };
    const char *output = options->output;
    struct stat status;
    bool exists = stat(output, &status) == 0;
    bool is_xspace = options->format->export == export_xspace;
    bool is_rows = options->format->export == export_rows;
    bool is_directory = exists && S_ISDIR(status.st_mode);

    if (inputs_count(inputs) == 1 && !(is_xspace && is_directory))
        return export_one(inputs, options);
    bool is_single_file =
        !is_directory && (exists || strcmp(output, "-") == 0 || ends_with(output, ".pb"));

    if (!is_rows && (!is_xspace || is_single_file))
        return error_new("that is %zu captures, and a file holds one (name one, such as %s%s)",
                         inputs_count(inputs), inputs_first_path(inputs),
                         is_xspace ? ", or give -o a directory" : "");
    struct error *error = analyse_many(inputs, &set);

    if (error)
        return error;
    if (is_rows)
        return write_stream(output,
                            (struct stream_export){.produce = produce_rows_of_set, .set = &set});
    warn_of_logdir(output, stderr);
    return runs_write_xspaces(&set, output, options->max_events);
}

/*
 * Progress is shown only if the output goes to disk. Other output may reach the screen through a
 * pager, and would then be mixed with the progress line.
 */
static bool goes_to_disk(const char *output)
{
    struct stat status;
    int result = strcmp(output, "-") == 0 ? fstat(STDOUT_FILENO, &status) : stat(output, &status);

    return result < 0 || S_ISREG(status.st_mode) || S_ISDIR(status.st_mode);
}

int export_command(int argc, char **argv)
{
    struct options options = {.max_events = XSPACE_EVENT_BUDGET};
    AUTO_INPUTS struct inputs inputs = {0};

    argp_parse(&parser, argc, argv, 0, NULL, &options);
    AUTO_FREE char *output = run_expand_logdir(options.output);

    options.output = output;
    progress_allow(goes_to_disk(output));
    if (options.redacts)
        inputs.redaction = redaction_create();
    if (complain(run_check_path(output)) ||
        complain(inputs_find(&inputs, options.runs, options.run_count)) ||
        complain(refuse_overwriting_input(&inputs, output)))
        return EXIT_FAILURE;
    return complain(export_inputs(&inputs, &options));
}
