// SPDX-License-Identifier: BSD-2-Clause
/* The daemon's end of a collector's control socket. */
#include "daemon/core/collector_child.h"

#include <errno.h>
#include <event2/event.h>
#include <sys/socket.h>

#include "base/os/local_socket.h"
#include "recording/agent_environment.h"

struct collector_child {
    int control_fd;
    struct event *readable;
    bool has_begun;
    void (*on_begin)(void *context, const char *notice);
    void (*on_end)(void *context, struct error *error);
    void *context;
};

static struct error *receive_reply(int fd, struct collector_reply *reply)
{
    if (!socket_receive(fd, reply, sizeof(*reply), NULL, 0))
        return error_new("the collector ended unexpectedly (was it killed, or out of memory?)");
    if (reply->write_errno)
        return error_system(reply->write_errno, "the collector cannot write its capture");
    return reply->failure[0] ? error_new("%s", reply->failure) : NULL;
}

/* A collector replies twice: when the recording has begun, and when it has ended. */
static void on_reply(evutil_socket_t fd, short what, void *context)
{
    struct collector_child *collector = context;
    struct collector_reply reply;
    struct error *error = receive_reply(fd, &reply);

    if (error || collector->has_begun) {
        collector->on_end(collector->context, error);
        return;
    }
    collector->has_begun = true;
    event_add(collector->readable, NULL);
    collector->on_begin(collector->context, reply.notice);
}

/* The request waits in the socket until the collector has started. */
static struct error *send_request(int control_fd, const struct collector_child_settings *settings)
{
    struct collector_request request = settings->request;
    char address[AGENT_ADDRESS_BYTES];
    AUTO_CLOSE int listener_fd = -1;
    struct error *error = agent_listen(request.token, address, &listener_fd);

    agent_environment_explain_no_gpu(&request);
    if (!error && !socket_send(control_fd, &request, sizeof(request),
                               (int[]){settings->capture_fd, listener_fd}, 2))
        error = error_system(errno, "cannot send a request to a collector");
    return error;
}

struct error *collector_child_start(struct event_base *base, struct children *children,
                                    const struct collector_child_settings *settings,
                                    struct collector_child **out)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(errno, "cannot make a socket for a collector");
    AUTO_CLOSE int ours = ends[0], theirs = ends[1];
    struct child_settings child = {
        .arguments = (const char *[]){"collect", "--inherited", NULL},
        .fds = {theirs},
        .fd_count = 1,
        .outlives_daemon = true, /* the collector needs a moment to turn off CUPTI in the job */
        .is_for_user_request = settings->is_for_user_request,
    };
    struct error *error = send_request(ours, settings);

    if (!error)
        error = child_start(children, &child, NULL);
    if (error)
        return error;
    struct collector_child *collector = *out = allocate(1, sizeof(*collector));

    *collector = (struct collector_child){
        .readable = event_new(base, ours, EV_READ, on_reply, collector),
        .on_begin = settings->on_begin,
        .on_end = settings->on_end,
        .context = settings->context,
    };
    collector->control_fd = take_fd(&ours);
    event_add(collector->readable, NULL);
    return NULL;
}

void collector_child_stop(struct collector_child *collector, bool job_ended)
{
    struct collector_stop stop = {.job_ended = job_ended};

    /* Sending fails only if the collector has ended, and on_reply reports that. */
    socket_send(collector->control_fd, &stop, sizeof(stop), NULL, 0);
}

void collector_child_destroy(struct collector_child *collector)
{
    event_free(collector->readable);
    close(collector->control_fd);
    free(collector);
}
