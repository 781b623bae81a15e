// SPDX-License-Identifier: BSD-2-Clause
/* The daemon's child that faces the network. It is handed the listener, and then the channel. */
#include <string.h>

#include "base/local_socket.h"
#include "base/units.h"
#include "daemon/core/groups.h"
#include "daemon/core/log.h"
#include "daemon/serve/local_caller.h"
#include "daemon/serve/remote_capture.h"
#include "remote/profiler_service.h"

#define LISTENER_FD CHILD_FIRST_FD
#define CHANNEL_FD (CHILD_FIRST_FD + 1)

struct allowed_callers {
    uid_t daemon_user;
    const char *group;
};

static struct error *check_caller(void *context, int socket_fd)
{
    const struct allowed_callers *allowed = context;
    uid_t user;

    if (!local_caller_find(socket_fd, &user))
        return error_new("the daemon cannot tell which user is calling (call from its own host, or "
                         "through a tunnel that ends there)");
    if (user == 0 || user == allowed->daemon_user || group_has_user(allowed->group, user))
        return NULL;
    return error_new("a capture holds every user's activity, and user %u may not make one (have an "
                     "administrator set `group` in [grpc] to a group of yours, or call "
                     "stallplane.server.start in your job)",
                     user);
}

int remote_server_command(int argc, char **argv)
{
    struct remote_limits limits = {0};
    bool is_ours = argc == 6 && socket_peer(CHANNEL_FD).pid > 0 &&
                   parse_unsigned(argv[2], &limits.max_duration_ns) &&
                   parse_unsigned(argv[3], &limits.max_bytes) &&
                   parse_unsigned(argv[4], &limits.max_captures);

    if (!is_ours)
        return log_error(LOG_ERR,
                         error_new("`" REMOTE_COMMAND "` is for `stallplane daemon` to run"));
    struct allowed_callers allowed = {.daemon_user = geteuid(), .group = argv[5]};

    /* On any other address, callers from elsewhere are meant to come, and nothing names them. */
    if (socket_is_on_loopback(LISTENER_FD) && strcmp(allowed.group, EVERYONE) != 0) {
        limits.check_caller = check_caller;
        limits.check_context = &allowed;
    }
    return log_error(LOG_ERR, child_shed_privileges(argv[1])
                                  ?: profiler_service_run(LISTENER_FD, CHANNEL_FD, &limits));
}
