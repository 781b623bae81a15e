// SPDX-License-Identifier: BSD-2-Clause
/* Validates a collector's request, according to how far the client is trusted. */
#include "collect/request_check.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "collect/proc/procfs.h"

#define NULL_TERMINATE(text) ((text)[sizeof(text) - 1] = '\0')

static struct error *garbled_request_error(void)
{
    return error_new("the collector's request is garbled");
}

static bool is_well_formed(struct collector_request *request)
{
    struct scope_request *scope = &request->scope;

    NULL_TERMINATE(request->title);
    NULL_TERMINATE(request->steps);
    NULL_TERMINATE(request->step_range);
    NULL_TERMINATE(request->step_function);
    NULL_TERMINATE(request->first_files);
    NULL_TERMINATE(request->no_gpu_reason);
    NULL_TERMINATE(request->notice);
    NULL_TERMINATE(scope->cgroup);
    return request->level >= LEVEL_LIGHT && request->level <= LEVEL_FULL &&
           request->role <= ROLE_DETAILED_CAPTURE && scope->kind <= SCOPE_HOST &&
           scope->pid_count <= SCOPE_MAX_PIDS;
}

static bool is_one_process_and_child_of(const struct scope_request *scope, struct peer client)
{
    struct process_status job;

    return scope->pid_count == 1 && process_read_status(scope->pids[0], &job) &&
           (pid_t)job.parent_pid == client.pid;
}

struct error *request_check(struct collector_request *request, int capture_fd, struct peer client,
                            enum client_trust trust)
{
    if (!is_well_formed(request))
        return garbled_request_error();
    if (trust == CLIENT_TRUSTED)
        return NULL;
    if (request->role != ROLE_RECORDING)
        return error_new("only the daemon may ask for that kind of collector");
    if (request->scope.kind == SCOPE_COMMAND &&
        !is_one_process_and_child_of(&request->scope, client))
        return error_new("the command to record is not a child of the process that asks");
    /*
     * Require a pipe. Writes to a regular file would bypass the user's quota, and count against the
     * daemon's memory. For a socket or a file in /proc, the kernel would also treat the data as
     * coming from root.
     */
    if (trust == CLIENT_UNTRUSTED && fcntl(capture_fd, F_GETPIPE_SZ) < 0)
        return error_new("the daemon writes a user's capture only to a pipe");
    /* The daemon's memory limit leaves no room for larger buffers. */
    if (trust == CLIENT_UNTRUSTED && request->buffer_bytes > DEFAULT_BUFFER_BYTES)
        return error_new("the daemon gives no buffers over 32M (record with --no-daemon)");
    if (trust == CLIENT_UNTRUSTED && !request->buffer_bytes)
        request->buffer_bytes = DEFAULT_BUFFER_BYTES;
    return NULL;
}

/*
 * Under sudo, the collector connects to a socket that is named in its arguments. So if our end of
 * the connection came from accept(), the client came through the daemon.
 */
static enum client_trust trust_of(struct peer client, int control_fd)
{
    if (client.uid == 0 || client.uid == geteuid())
        return CLIENT_TRUSTED;
    return socket_was_accepted(control_fd) ? CLIENT_UNTRUSTED : CLIENT_SUDOER;
}

static void refuse(int control_fd, struct error *error)
{
    struct collector_reply reply = {0};

    snprintf(reply.failure, sizeof(reply.failure), "%s", error->message);
    error_destroy(error);
    socket_send(control_fd, &reply, sizeof(reply), NULL, 0);
}

bool request_receive(int control_fd, struct collector_request *request, int fds[2])
{
    if (socket_receive(control_fd, request, sizeof(*request), fds, 2))
        return true;
    if (errno == EPROTO)
        refuse(control_fd, garbled_request_error());
    return false;
}

bool request_accept(int control_fd, struct collector_request *request, int capture_fd)
{
    struct peer client = socket_peer(control_fd);
    enum client_trust trust = trust_of(client, control_fd);
    struct error *error = request_check(request, capture_fd, client, trust);

    if (!error)
        error = client_identity_set(control_fd, trust);
    if (!error)
        return true;
    refuse(control_fd, error);
    return false;
}
