// SPDX-License-Identifier: BSD-2-Clause
/*
 * The daemon's gRPC server: an unprivileged child. It inherits the listening socket, and the
 * channel to its supervisor.
 */
#include "base/os/local_socket.h"
#include "base/units.h"
#include "daemon/core/log.h"
#include "daemon/serve/caller_check.h"
#include "daemon/serve/remote_supervisor.h"
#include "remote/profiler_service.h"

#define LISTENER_FD CHILD_FIRST_FD
#define CHANNEL_FD (CHILD_FIRST_FD + 1)

int remote_server_command(int argc, char **argv)
{
    struct remote_limits limits = {0};
    bool is_from_daemon = argc == 6 && socket_peer(CHANNEL_FD).pid > 0 &&
                          parse_unsigned(argv[2], &limits.max_duration_ns) &&
                          parse_unsigned(argv[3], &limits.max_bytes) &&
                          parse_unsigned(argv[4], &limits.max_captures);

    if (!is_from_daemon) {
        log_error(LOG_ERR, error_new("`" REMOTE_COMMAND "` is for `stallplane daemon` to run"));
        return EXIT_FAILURE;
    }
    struct allowed_callers allowed = {
        .owner = geteuid(),
        .group = argv[5],
        .remedy = "it would hold every user's activity: have an administrator set `group` in "
                  "[grpc] to a group of yours, or call stallplane.server.start in your job",
    };

    restrict_callers(LISTENER_FD, &allowed, &limits);
    struct error *error = child_drop_privileges(argv[1]);

    if (!error)
        error = profiler_service_run(LISTENER_FD, CHANNEL_FD, &limits);
    return log_error(LOG_ERR, error) ? EXIT_FAILURE : EXIT_SUCCESS;
}
