// SPDX-License-Identifier: BSD-2-Clause
#include "doctor/doctor.h"

#include <argp.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/units.h"
#include "cli/commands.h"

/* A driver that is not kept loaded takes a second or two for each GPU. */
#define DEFAULT_TIMEOUT_NS (20 * SECOND)

enum {
    OPTION_JSON = 256,
    OPTION_TIMEOUT,
};

struct options {
    bool is_json;
    uint64_t timeout_ns;
};

/* NOLINTNEXTLINE(readability-non-const-parameter): argp's signature */
static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;

    if (key == OPTION_JSON)
        options->is_json = true;
    else if (key != OPTION_TIMEOUT)
        return ARGP_ERR_UNKNOWN;
    else if (!parse_duration(argument, &options->timeout_ns) || !options->timeout_ns)
        argp_error(state, "--timeout takes a time such as 500ms, 30s or 2m");
    return 0;
}

static const struct argp parser = {
    .options =
        (const struct argp_option[]){
            {"json", OPTION_JSON, NULL, 0, "Every check, for programs to read", 0},
            {"timeout", OPTION_TIMEOUT, "TIME", 0,
             "How long Python, the driver and libcupti each get to answer (20s)", 0},
            {0},
        },
    .parser = parse_option,
    .doc = "Checks what can be recorded here, and says how to get the rest.\v"
           "It changes nothing, and asks for no password. It exits with 1 if something that "
           "recording with probes needs has failed.\n\n"
           "Examples:\n"
           "  stallplane doctor         # as you, with your Python\n"
           "  sudo stallplane doctor    # also loads the probes",
};

static struct error *produce_text(FILE *out, void *checks)
{
    doctor_write_text(checks, out);
    return NULL;
}

static struct error *produce_json(FILE *out, void *checks)
{
    doctor_write_json(checks, out);
    return NULL;
}

int doctor_command(int argc, char **argv)
{
    struct options options = {.timeout_ns = DEFAULT_TIMEOUT_NS};
    CLEANUP(checks_deinit) struct checks checks = {0};

    argp_parse(&parser, argc, argv, 0, NULL, &options);
    doctor_examine(&checks, options.timeout_ns);
    return complain(write_file("-", options.is_json ? produce_json : produce_text, &checks)) ||
           checks_count(&checks, CHECK_FAILED);
}
