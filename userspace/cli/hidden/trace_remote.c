// SPDX-License-Identifier: BSD-2-Clause
/* Requests captures from profiler servers over gRPC, on behalf of stallplane.client.trace. */
#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "base/units.h"
#include "capture/run_directory.h"
#include "cli/commands.h"
#include "cli/hidden_commands.h"
#include "cli/publish.h"
#include "export/text/terminal.h"
#include "export/xspace/event_file.h"
#include "remote/profiler_client.h"

/* The numeric arguments, in the order of the command line. */
enum numeric_argument {
    DURATION_MS,
    ATTEMPTS,
    HOST_LEVEL,
    PYTHON_LEVEL,
    DEVICE_LEVEL,
    DELAY_MS,
    NUMBER_COUNT
};

#define FIRST_NUMBER_ARG 2
#define FIRST_ADDRESS_ARG (FIRST_NUMBER_ARG + NUMBER_COUNT)

static char unfinished_session[PATH_MAX];

/*
 * A signal handler. Removes the session directory if it is empty, because XProf would list even an
 * empty one as a run.
 */
static void remove_session_and_exit(int signal_number)
{
    rmdir(unfinished_session);
    _exit(128 + signal_number);
}

static bool parse_settings(int argc, char **argv, struct trace_settings *settings)
{
    uint64_t numbers[NUMBER_COUNT];

    for (int i = 0; i < NUMBER_COUNT; i++)
        if (argc <= FIRST_ADDRESS_ARG || !parse_unsigned(argv[FIRST_NUMBER_ARG + i], &numbers[i]) ||
            numbers[i] > UINT32_MAX)
            return false;
    *settings = (struct trace_settings){
        .session = unfinished_session,
        .capture =
            {
                .duration_ns = numbers[DURATION_MS] * MILLISECOND,
                .host_level = (uint32_t)numbers[HOST_LEVEL],
                .python_level = (uint32_t)numbers[PYTHON_LEVEL],
                .device_level = (uint32_t)numbers[DEVICE_LEVEL],
            },
        .delay_ns = numbers[DELAY_MS] * MILLISECOND,
        .attempts = numbers[ATTEMPTS],
    };
    return true;
}

static struct error *create_session(const char *logdir, char **session)
{
    struct error *error = run_create_session(logdir, session);

    if (error)
        return error;
    if (!realpath(*session, unfinished_session))
        return error_system(errno, "cannot find %s", *session);
    signal(SIGINT, remove_session_and_exit);
    signal(SIGTERM, remove_session_and_exit);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    warn_of_logdir(logdir, stderr);
    return NULL;
}

static struct error *publish_results(const char *given_logdir, char *session, bool has_captures)
{
    AUTO_FREE char *logdir = run_expand_logdir(given_logdir), *host = run_host_name();
    AUTO_FREE char *word = run_path_for_shell(logdir);
    struct error *error = event_file_ensure(logdir, host, clock_ns(CLOCK_REALTIME));

    if (error)
        return error;
    if (has_captures)
        return publish_session(session, stderr);
    print_line(stderr, "Open: xprof --logdir %s", word);
    return NULL;
}

int trace_remote_command(int argc, char **argv)
{
    struct trace_settings settings;
    AUTO_FREE char *session = NULL;

    if (!parse_settings(argc, argv, &settings)) {
        complain(error_new("`" TRACE_REMOTE_COMMAND "` is for stallplane.client.trace to run"));
        return EXIT_USAGE;
    }
    if (complain(create_session(argv[1], &session)))
        return EXIT_FAILURE;
    size_t count = (size_t)(argc - FIRST_ADDRESS_ARG), failures = 0;
    AUTO_FREE struct traced_server *servers = allocate(count, sizeof(*servers));
    bool has_captures = false, are_all_busy = true;

    for (size_t i = 0; i < count; i++)
        servers[i].address = argv[FIRST_ADDRESS_ARG + i];
    profiler_client_trace(&settings, servers, count);
    for (size_t i = 0; i < count; i++) {
        if (complain(servers[i].error))
            failures++;
        has_captures |= servers[i].gave_capture;
        are_all_busy &= servers[i].is_busy;
    }
    if (failures < count)
        return complain(publish_results(argv[1], session, has_captures));
    rmdir(session);
    return are_all_busy ? EXIT_SERVERS_BUSY : EXIT_NO_SERVER_ANSWERED;
}
