// SPDX-License-Identifier: BSD-2-Clause
/* Dispatches to the command that the first argument names. */
#include <argp.h>
#include <fcntl.h>
#include <sys/prctl.h>

#include "base/progress.h"
#include "cli/commands.h"
#include "cli/hidden_commands.h"
#include "daemon/runs/saver.h"
#include "daemon/serve/metrics_server.h"
#include "daemon/serve/remote_supervisor.h"
#include "export/text/terminal.h"

const char *argp_program_version = "stallplane " STALLPLANE_VERSION;

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *purpose; /* NULL for a command that the help does not list */
    bool shows_progress;
} commands[] = {
    {"record", record_command, "run a command, and record its threads, steps and GPU work"},
    {"report", report_command, "say where a recording's step time went", true},
    {"what-if", what_if_command, "predict what a change would gain, before you make it", true},
    {"diff", diff_command, "say what changed from one recording to another", true},
    {"export", export_command, "write a recording in another format", true},
    {"import", import_command, "read the profiles of torch.profiler, TensorFlow or JAX", true},
    {"doctor", doctor_command, "check what can be recorded here, and say how to enable the rest"},
    {"daemon", daemon_command, "monitor this host, and explain stalls automatically"},
    {"snapshot", snapshot_command, "save the daemon's recent history as a run", true},
    {SAVER_COMMAND, saver_command, NULL},
    {METRICS_COMMAND, metrics_http_command, NULL},
    {REMOTE_COMMAND, remote_server_command, NULL},
    {"collect", collect_command, NULL},
    {RECORDER_COMMAND, recorder_command, NULL},
    {JOB_SERVER_COMMAND, job_server_command, NULL},
    {TRACE_REMOTE_COMMAND, trace_remote_command, NULL},
};

bool complain(struct error *error)
{
    if (!error)
        return false;
    print_line(stderr, "stallplane: %s", error->message);
    error_destroy(error);
    return true;
}

static void print_help(FILE *out)
{
    fputs("Usage: stallplane COMMAND [OPTION...]\n"
          "Shows where the time of each training step goes, with no change to the job.\n\n",
          out);
    for (size_t i = 0; i < ARRAY_LENGTH(commands); i++)
        if (commands[i].purpose)
            fprintf(out, "  %-8s %s\n", commands[i].name, commands[i].purpose);
    fputs("\nExample:\n"
          "  stallplane record -- python train.py\n"
          "  xprof --logdir " DEFAULT_LOGDIR "\n\n"
          "`stallplane COMMAND --help` lists a command's options.\n",
          out);
}

/*
 * Fills any closed standard descriptor with /dev/null, so that a file opened later cannot take its
 * number. O_CLOEXEC makes the job still see it as closed.
 */
static void reserve_standard_streams(void)
{
    int fd;

    do
        fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    while (fd >= 0 && fd <= STDERR_FILENO);
    close_indirect(&fd);
}

int main(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : NULL;

    reserve_standard_streams();
    argp_err_exit_status = EXIT_USAGE;
    for (size_t i = 0; name && i < ARRAY_LENGTH(commands); i++) {
        if (strcmp(name, commands[i].name) == 0) {
            static char program[32];

            snprintf(program, sizeof(program), "stallplane %s", name);
            argv[1] = program;
            /* A hidden command is run as /proc/self/exe, so ps would call it "exe". */
            if (!commands[i].purpose)
                prctl(PR_SET_NAME, "stallplane");
            progress_allow(commands[i].shows_progress);
            return commands[i].run(argc - 1, argv + 1);
        }
    }
    if (name && (strcmp(name, "--version") == 0 || strcmp(name, "-V") == 0))
        return puts(argp_program_version) < 0;
    if (name && (!strcmp(name, "--help") || !strcmp(name, "-h") || !strcmp(name, "help"))) {
        print_help(stdout);
        return EXIT_SUCCESS;
    }
    if (name)
        print_line(stderr, "stallplane: '%s' is not a command", name);
    print_help(stderr);
    return EXIT_USAGE;
}
