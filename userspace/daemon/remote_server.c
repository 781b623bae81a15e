// SPDX-License-Identifier: BSD-2-Clause
/* The daemon's child that faces the network. It is handed the listener, and then the channel. */
#include "base/units.h"
#include "collect/local_socket.h"
#include "daemon/log.h"
#include "daemon/remote_capture.h"
#include "remote/profiler_service.h"

#define LISTENER_FD CHILD_FIRST_FD
#define CHANNEL_FD (CHILD_FIRST_FD + 1)

int remote_server_command(int argc, char **argv)
{
    struct remote_limits limits;
    bool is_ours = argc == 5 && socket_peer(CHANNEL_FD).pid > 0 &&
                   parse_unsigned(argv[2], &limits.max_duration_ns) &&
                   parse_unsigned(argv[3], &limits.max_bytes) &&
                   parse_unsigned(argv[4], &limits.max_captures);

    if (!is_ours)
        return log_error(LOG_ERR,
                         error_new("`" REMOTE_COMMAND "` is for `stallplane daemon` to run"));
    return log_error(LOG_ERR, child_shed_privileges(argv[1])
                                  ?: profiler_service_run(LISTENER_FD, CHANNEL_FD, &limits));
}
