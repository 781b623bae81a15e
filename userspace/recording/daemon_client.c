// SPDX-License-Identifier: BSD-2-Clause
/* The client's side of formats/control_protocol.h. */
#include "recording/daemon_client.h"

#include <errno.h>
#include <grp.h>
#include <string.h>
#include <sys/stat.h>

#include "base/os/local_socket.h"

#define ANSWER_TIMEOUT_S 5
#define SNAPSHOT_TIMEOUT_S 300

static const char *explicit_path(const char *given)
{
    const char *inherited = getenv(SOCKET_ENVIRONMENT);

    if (given)
        return given;
    return inherited && *inherited ? inherited : NULL;
}

const char *daemon_socket_path(const char *given)
{
    return explicit_path(given) ?: DEFAULT_SOCKET_PATH;
}

bool daemon_is_absent(const char *given, const struct error *error)
{
    return error->errnum == ENOENT && !explicit_path(given);
}

static struct error *await_reply(const char *path, int fd)
{
    struct control_reply reply;

    /*
     * If the daemon refuses without reading the request, the first receive fails with ECONNRESET
     * and the second gets the reply.
     */
    bool has_reply = socket_receive(fd, &reply, sizeof(reply), NULL, 0);

    if (!has_reply && errno == ECONNRESET)
        has_reply = socket_receive(fd, &reply, sizeof(reply), NULL, 0);
    if (!has_reply)
        return error_new("the daemon at %s %s (see its log)", path,
                         errno == EAGAIN ? "does not answer" : "hung up");
    if (reply.refusal[0])
        return error_new("the daemon says: %.*s", (int)sizeof(reply.refusal), reply.refusal);
    return NULL;
}

static struct error *explain_denial(const char *path, uint32_t verb, struct error *error)
{
    struct stat file;

    if (verb == CONTROL_SNAPSHOT)
        return error_remedy(error, "only root may read the history, so use sudo");
    if (stat(path, &file) < 0 || (file.st_mode & S_IWOTH))
        return error;
    if (!(file.st_mode & S_IWGRP))
        return error_remedy(error, "the daemon's socket has no group, so it is for root alone; its "
                                   "log tells an administrator how to give it one");
    const struct group *group = getgrgid(file.st_gid);
    AUTO_FREE char *name = group ? copy_string(group->gr_name) : format_string("%u", file.st_gid);
    AUTO_FREE char *remedy = format_string("the daemon is for the group %s: have an administrator "
                                           "run `usermod -aG %s USER`, then log in again",
                                           name, name);

    return error_remedy(error, remedy);
}

/*
 * Sends one request, with `passed_fd` unless that is -1, and waits for the reply. On success,
 * stores the connection in `out`, if `out` is not NULL.
 */
static struct error *send_request(const char *path, struct control_request request, int passed_fd,
                                  int *out)
{
    AUTO_CLOSE int fd = -1;
    struct error *error = socket_connect_to_path(path, ANSWER_TIMEOUT_S, &fd);

    if (error && (error->errnum == ENOENT || error->errnum == ECONNREFUSED))
        return error_remedy(error, "start `stallplane daemon` as root, or name its socket");
    if (error && error->errnum == EACCES)
        return explain_denial(path, request.verb, error);
    if (error)
        return error;
    request.protocol = CONTROL_PROTOCOL;
    /* If the send fails, the daemon has hung up, and await_reply reports why. */
    socket_send(fd, &request, sizeof(request), &passed_fd, passed_fd >= 0 ? 1 : 0);
    if (request.verb == CONTROL_SNAPSHOT)
        socket_set_timeout(fd, SNAPSHOT_TIMEOUT_S);
    error = await_reply(path, fd);
    if (!error && out) {
        socket_set_timeout(fd, 0);
        *out = take_fd(&fd);
    }
    return error;
}

struct error *daemon_check(const char *path, pid_t *daemon)
{
    AUTO_CLOSE int fd = -1;
    struct error *error =
        send_request(path, (struct control_request){.verb = CONTROL_CHECK}, -1, &fd);

    *daemon = socket_peer(fd).pid;
    return error;
}

struct error *daemon_get_collector(const char *path, int *control_fd)
{
    return send_request(path, (struct control_request){.verb = CONTROL_COLLECTOR}, -1, control_fd);
}

struct error *daemon_get_snapshot(const char *path, uint64_t last_ns, int capture_fd)
{
    return send_request(path,
                        (struct control_request){.verb = CONTROL_SNAPSHOT, .last_ns = last_ns},
                        capture_fd, NULL);
}
