// SPDX-License-Identifier: BSD-2-Clause
/* Parses the command line of `stallplane record`. */
#include "cli/record_options.h"

#include <argp.h>
#include <inttypes.h>

#include "base/text.h"
#include "base/units.h"
#include "capture/schema.h"
#include "capture/size_bound.h"
#include "cli/commands.h"
#include "cli/run.h"
#include "collect/proc/command_line.h"
#include "recording/daemon_client.h"
#include "recording/job.h"

enum {
    OPTION_LEVEL = 256,
    OPTION_STEP_RANGE,
    OPTION_STEP_FUNCTION,
    OPTION_NO_SUDO,
    OPTION_NO_DAEMON,
    OPTION_SOCKET,
    OPTION_PID,
    OPTION_CGROUP,
    OPTION_ALL,
    OPTION_STEPS,
    OPTION_MAX_SIZE,
    OPTION_BUFFER_SIZE,
    OPTION_REQUIRE_PROBES,
};

static enum level parse_level(const char *name, struct argp_state *state)
{
    for (enum level level = LEVEL_LIGHT; level <= LEVEL_FULL; level++)
        if (strcasecmp(name, level_names[level]) == 0)
            return level;
    argp_error(state, "'%s' is not a level: choose light, normal or full", name);
    return LEVEL_NORMAL;
}

static void add_pids(struct scope_request *scope, const char *list, struct argp_state *state)
{
    AUTO_FREE char *copy = copy_string(list);

    for (char *rest = copy, *word; (word = strsep(&rest, ", \n"));) {
        bool is_repeated = false;
        uint64_t pid = 0;

        if (!parse_unsigned(word, &pid) || !pid || pid > INT32_MAX)
            argp_error(state, "'%s' is not a list of process ids: write 1234 or 1234,5678", list);
        for (size_t i = 0; i < scope->pid_count; i++)
            is_repeated |= scope->pids[i] == pid;
        if (!is_repeated && scope->pid_count == SCOPE_MAX_PIDS)
            argp_error(state, "--pid takes at most %d ids: use --cgroup or --all", SCOPE_MAX_PIDS);
        else if (!is_repeated)
            scope->pids[scope->pid_count++] = (uint32_t)pid;
    }
    scope->kind = scope->pid_count > 1 ? SCOPE_PROCESSES : SCOPE_PROCESS;
}

/* The options that say what to record. */
static error_t parse_target(int key, char *argument, struct argp_state *state)
{
    struct record_options *options = state->input;
    struct collector_request *request = &options->request;
    struct scope_request *scope = &request->scope;
    bool has_target = scope->kind != SCOPE_COMMAND; /* SCOPE_COMMAND is the initial value */
    bool adds_more_pids = key == OPTION_PID && scope->pid_count;

    if (has_target && !adds_more_pids)
        argp_error(state, "choose one of a command, --pid, --cgroup and --all");
    if (key == OPTION_PID) {
        add_pids(scope, argument, state);
    } else if (key == OPTION_CGROUP) {
        if (!*argument)
            argp_error(state, "--cgroup needs the path of a cgroup");
        scope->kind = SCOPE_CGROUP;
        options->cgroup = argument;
        snprintf(request->title, sizeof(request->title), "cgroup %s", argument);
    } else if (key == OPTION_ALL) {
        scope->kind = SCOPE_HOST;
        snprintf(request->title, sizeof(request->title), "all processes");
    } else {
        options->command = state->argv + state->next;
        snprintf(request->title, sizeof(request->title), "%s", command_title(options->command));
    }
    return 0;
}

/* The options that say when to stop. */
static error_t parse_limit(int key, const char *argument, struct argp_state *state)
{
    struct record_options *options = state->input;
    struct collector_request *request = &options->request;

    if (key == 'd' &&
        (!parse_duration_or_seconds(argument, &options->duration_ns) || !options->duration_ns))
        argp_error(state, "'%s' is not a duration: write 500ms, 90, 1h30m or 01:30:00", argument);
    if (key == OPTION_MAX_SIZE) {
        options->has_max_size = true;
        if (!parse_max_size(argument, &request->max_bytes))
            argp_error(state, "'%s' is not a size of at least 64K: write 500M, 2G or none",
                       argument);
    }
    if (key == OPTION_STEPS) {
        options->steps = parse_steps_option(argument, state);
        snprintf(request->steps, sizeof(request->steps), "%" PRId64 ":%" PRId64,
                 options->steps.first, options->steps.last);
    }
    return 0;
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
    case OPTION_STEPS:
    case OPTION_MAX_SIZE:
        return parse_limit(key, argument, state);
    case OPTION_LEVEL:
        request->level = parse_level(argument, state);
        return 0;
    case OPTION_STEP_RANGE:
        if (!*argument || strlen(argument) >= sizeof(request->step_range))
            argp_error(state, "--step-range takes a name of 1 to 255 bytes");
        snprintf(request->step_range, sizeof(request->step_range), "%s", argument);
        return 0;
    case OPTION_STEP_FUNCTION:
        if (!*argument || strlen(argument) >= sizeof(request->step_function))
            argp_error(state, "--step-function takes a name of 1 to 255 bytes, such as train_step "
                              "or Engine.step");
        snprintf(request->step_function, sizeof(request->step_function), "%s", argument);
        return 0;
    case OPTION_BUFFER_SIZE:
        if (!parse_size(argument, &request->buffer_bytes) || request->buffer_bytes < (1 << 20) ||
            request->buffer_bytes > MAX_BUFFER_BYTES)
            argp_error(state, "'%s' is not a size from 1M to 2G: write 256M", argument);
        return 0;
    case OPTION_REQUIRE_PROBES:
        request->requires_probes = true;
        return 0;
    case OPTION_NO_SUDO:
        options->collector.may_use_sudo = false;
        return 0;
    case OPTION_NO_DAEMON:
        options->collector.may_use_daemon = false;
        return 0;
    case OPTION_SOCKET:
        options->collector.socket = argument;
        return 0;
    case 'v':
        options->collector.is_verbose = true;
        return 0;
    case OPTION_PID:
    case OPTION_CGROUP:
    case OPTION_ALL:
    case ARGP_KEY_ARGS:
        return parse_target(key, argument, state);
    case ARGP_KEY_NO_ARGS:
        if (request->scope.kind == SCOPE_COMMAND)
            argp_error(state,
                       "name the command to record, after --, or give --pid, --cgroup or --all");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp parser = {
    .options =
        (const struct argp_option[]){
            {"pid", OPTION_PID, "PID[,PID...]", 0,
             "Attach to running processes and their descendants", 0},
            {"cgroup", OPTION_CGROUP, "PATH", 0, "Attach to every process in a cgroup, v1 or v2",
             0},
            {"all", OPTION_ALL, NULL, 0, "Attach to every process in this PID namespace", 0},
            {"steps", OPTION_STEPS, "FIRST:LAST", 0,
             "Report only these steps, inclusive, and end the recording soon after the last", 0},
            {"max-size", OPTION_MAX_SIZE, "SIZE", 0,
             "End the recording before its capture exceeds this size: 500M, 2G or none. By default "
             "the recording continues, with less detail, to stay under 1G and a tenth of the free "
             "space",
             0},
            {"buffer-size", OPTION_BUFFER_SIZE, "SIZE", 0,
             "Memory that holds kernel events until they are read (default 32M, or 512K for each "
             "CPU)",
             0},
            {"require-probes", OPTION_REQUIRE_PROBES, NULL, 0,
             "Do not run the command if the kernel's probes cannot be loaded", 0},
            {"logdir", 'o', "DIR", 0, "Where to write (default ./" DEFAULT_LOGDIR ")", 0},
            {"duration", 'd', "TIME", 0,
             "End the recording after this long, and leave the job running: 500ms, 30s, 2m", 0},
            {"level", OPTION_LEVEL, "LEVEL", 0,
             "light: steps, totals per thread and long waits. normal (default): every context "
             "switch, syscall totals, slow syscalls and the GPU. full: every syscall too",
             0},
            {"step-range", OPTION_STEP_RANGE, "NAME", 0,
             "Each NVTX range with this name is a step; a trailing number is ignored", 0},
            {"step-function", OPTION_STEP_FUNCTION, "NAME", 0,
             "Each call of this function is a step: train_step, Engine.step, or a native symbol "
             "such as Engine::step",
             0},
            {"no-sudo", OPTION_NO_SUDO, NULL, 0,
             "Never try sudo; without privileges or the daemon, sample /proc instead", 0},
            {"no-daemon", OPTION_NO_DAEMON, NULL, 0, "Do not ask the daemon for privileges", 0},
            {"socket", OPTION_SOCKET, "PATH", 0, SOCKET_HELP, 0},
            {"verbose", 'v', NULL, 0, "Show the messages of libbpf and the kernel about the probes",
             0},
            {0},
        },
    .parser = parse_option,
    .args_doc = "-- COMMAND...\n--pid PID[,PID...] | --cgroup PATH | --all",
    .doc = "Runs a command, or attaches to running processes, and records them and all their "
           "descendants.\v"
           "The summary goes to standard error. The exit status is the command's, or 128 + N if "
           "signal N ended it; 125 if recording could not begin, 126 if the command cannot be run "
           "and 127 if it was not found. When attached, Ctrl-C ends only the recording, and the "
           "status is 0 or 125.\n\n"
           "Examples:\n"
           "  stallplane record -- python train.py\n"
           "  stallplane record -d 30s -o /tmp/run1 -- torchrun train.py\n"
           "  stallplane record -d 10s --pid $(pgrep -of train.py)\n"
           "  stallplane record -d 10s --all",
};

void record_options_parse(int argc, char **argv, struct record_options *options)
{
    *options = (struct record_options){
        .logdir = DEFAULT_LOGDIR,
        .steps = ALL_STEPS,
        .collector = {.may_use_daemon = true, .may_use_sudo = true},
        .request.level = LEVEL_NORMAL,
    };
    /* The usual status of 2 could be mistaken for the job's own. */
    argp_err_exit_status = EXIT_OWN_FAILURE;
    argp_parse(&parser, argc, argv, ARGP_IN_ORDER, NULL, options);
}
