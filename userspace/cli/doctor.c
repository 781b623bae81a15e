// SPDX-License-Identifier: BSD-2-Clause
/* `stallplane doctor`: checks this machine, or a log directory. */
#include "doctor/doctor.h"

#include <argp.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/run.h"
#include "doctor/logdir/logdir.h"
#include "export/xspace/xspace.h"
#include "privilege/privilege.h"

/* Without persistence mode, NVIDIA's driver takes a second or two to initialise each GPU. */
#define DEFAULT_TIMEOUT_NS (20 * SECOND)

enum {
    OPTION_JSON = 256,
    OPTION_FIX,
    OPTION_TIMEOUT,
};

struct options {
    const char *directory;
    bool is_json;
    bool should_fix;
    uint64_t timeout_ns;
};

/* NOLINTNEXTLINE(readability-non-const-parameter): argp's signature */
static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;

    if (key == OPTION_JSON)
        options->is_json = true;
    else if (key == OPTION_FIX)
        options->should_fix = true;
    else if (key == ARGP_KEY_ARG && !options->directory)
        options->directory = argument;
    else if (key == ARGP_KEY_END && options->should_fix && !options->directory)
        argp_error(state, "--fix needs a log directory, such as " DEFAULT_LOGDIR);
    else if (key != OPTION_TIMEOUT)
        return ARGP_ERR_UNKNOWN;
    else if (!parse_duration_or_seconds(argument, &options->timeout_ns) || !options->timeout_ns)
        argp_error(state, "--timeout takes a time such as 500ms, 30s or 2m");
    return 0;
}

static const struct argp parser = {
    .options =
        (const struct argp_option[]){
            {"json", OPTION_JSON, NULL, 0, "Print every check as JSON", 0},
            {"fix", OPTION_FIX, NULL, 0,
             "Add the files that DIR lacks; no file is changed or deleted", 0},
            {"timeout", OPTION_TIMEOUT, "TIME", 0,
             "How long to wait for each of Python, the driver and libcupti (default 20s)", 0},
            {0},
        },
    .parser = parse_option,
    .args_doc = "[DIR]",
    .doc = "Checks what can be recorded here, by the probes or by sampling, and says how to enable "
           "the rest. With DIR, checks "
           "instead what XProf and TensorBoard will find in that log directory.\v"
           "It changes nothing without --fix, and asks for no password. It exits with 1 if "
           "a check that the probes depend on fails, or if DIR has no profile to view.\n\n"
           "Examples:\n"
           "  stallplane doctor             # as you, with your Python\n"
           "  sudo stallplane doctor        # also loads the probes\n"
           "  stallplane doctor logs --fix  # after \"No profile data was found\"",
};

struct diagnosis {
    bool is_json;
    const struct checks *checks;
    const struct logdir *logdir;
};

static struct error *produce_diagnosis(FILE *out, void *context)
{
    const struct diagnosis *diagnosis = context;

    if (diagnosis->is_json)
        doctor_write_json(diagnosis->checks, diagnosis->logdir, out);
    else
        doctor_write_text(diagnosis->checks, diagnosis->logdir, out);
    return NULL;
}

static struct error *export_capture(const char *capture_path, const char *xspace_path)
{
    AUTO_RUN struct run run = {0};
    struct error *error = run_open(&run, capture_path);

    if (!error)
        error = run_analyse(&run);
    if (error)
        return error;
    return run_write_xspace(&run, xspace_path, XSPACE_EVENT_BUDGET);
}

int doctor_command(int argc, char **argv)
{
    struct options options = {.timeout_ns = DEFAULT_TIMEOUT_NS};
    CLEANUP(checks_deinit) struct checks checks = {0};
    CLEANUP(logdir_deinit) struct logdir logdir = {0};

    argp_parse(&parser, argc, argv, 0, NULL, &options);
    if (!options.directory) {
        doctor_run_checks(&checks, options.timeout_ns);
    } else {
        /* Check as the invoking user, who will run the viewer and should own any added files. */
        if (complain(privilege_return_to_caller()))
            return EXIT_FAILURE;
        logdir_init(&logdir, options.directory);
        if (options.should_fix)
            logdir_fix(&logdir, export_capture, &checks);
        logdir_check(&logdir, &checks);
    }
    struct diagnosis diagnosis = {
        .is_json = options.is_json,
        .checks = &checks,
        .logdir = options.directory ? &logdir : NULL,
    };

    if (complain(write_file("-", produce_diagnosis, &diagnosis)))
        return EXIT_FAILURE;
    return checks_count(&checks, CHECK_FAILED) ? EXIT_FAILURE : EXIT_SUCCESS;
}
