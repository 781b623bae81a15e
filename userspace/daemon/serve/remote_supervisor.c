// SPDX-License-Identifier: BSD-2-Clause
/*
 * Keeps the gRPC server running, and records the host for it. remote/request_socket.h describes the
 * protocol between them.
 */
#include "daemon/serve/remote_supervisor.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/os/timer.h"
#include "base/units.h"
#include "daemon/core/collector_child.h"
#include "daemon/core/log.h"
#include "daemon/core/tcp_listener.h"
#include "remote/request_socket.h"

#define MAX_RESTART_PAUSE_NS (64 * SECOND)
/* Even a faulty server gets request sockets and collectors no faster than this. */
#define REISSUE_PAUSE_NS (50 * MILLISECOND)

/* One slot for each capture that may run at once. A slot is reused when its collector ends. */
struct slot {
    struct remote_supervisor *remote;
    struct event *reissue; /* a timer that sends the server a new request socket */
    int request_fd;
    struct event *message; /* fires when request_fd is readable */
    struct collector_child *collector;
    int capture_fd;
    uint64_t duration_ns;
    struct event *end; /* a timer that ends the recording; pending only while recording */
};

struct remote_supervisor {
    struct event_base *base;
    struct children *children;
    struct remote_limits limits;
    char *user;
    char *group;
    int listener_fd; /* the daemon keeps it open, so calls queue while the child restarts */
    int channel_fd;  /* carries request sockets to the child */
    struct child *child;
    uint64_t started_ns; /* when the child last started */
    struct event *restart;
    uint64_t restart_pause_ns;
    struct slot *slots;
};

static void slot_clear(struct slot *slot)
{
    if (slot->message)
        event_free(take(slot->message));
    if (slot->collector)
        collector_child_destroy(take(slot->collector));
    evtimer_del(slot->end);
    close_indirect(&slot->request_fd);
    close_indirect(&slot->capture_fd);
}

/* Frees the slot for another capture. The server gets a new request socket after a pause. */
static void slot_renew(struct slot *slot)
{
    slot_clear(slot);
    timer_set(slot->reissue, REISSUE_PAUSE_NS);
}

static void on_recorded(void *context, struct error *error)
{
    struct slot *slot = context;

    if (error)
        log_line(LOG_WARNING, "a remote capture failed: %s", error->message);
    request_socket_send_reply(slot->request_fd, error, slot->capture_fd);
    slot_renew(slot);
}

static void on_begin(void *context, const char *notice)
{
    struct slot *slot = context;

    timer_set(slot->end, slot->duration_ns);
}

static void on_time_up(evutil_socket_t fd, short what, void *context)
{
    struct slot *slot = context;

    collector_child_stop(slot->collector, false);
}

/* Uses only the request's duration, and ignores its host, Python and device levels. */
static struct error *start_recording(struct slot *slot, struct capture_request *capture_request)
{
    struct remote_supervisor *remote = slot->remote;
    struct collector_child_settings settings = {
        .request = {.level = LEVEL_NORMAL, .role = ROLE_RECORDING, .scope.kind = SCOPE_HOST},
        .capture_fd = memfd_create("capture", MFD_CLOEXEC),
        .is_for_user_request = true,
        .on_begin = on_begin,
        .on_end = on_recorded,
        .context = slot,
    };

    slot->capture_fd = settings.capture_fd;
    if (slot->capture_fd < 0)
        return error_system(errno, "cannot make a file in memory");
    capture_request_limit(capture_request, &remote->limits, &settings.request);
    slot->duration_ns = capture_request->duration_ns;
    strcpy(settings.request.title, "this host");
    log_line(LOG_NOTICE, "recording the host for %s, for a caller on the gRPC port",
             format_duration(slot->duration_ns).text);
    return collector_child_start(remote->base, remote->children, &settings, &slot->collector);
}

/* The first message is the request. Anything after that, or a hang-up, ends the recording. */
static void on_message(evutil_socket_t fd, short what, void *context)
{
    struct slot *slot = context;
    struct capture_request capture_request;

    if (slot->collector) {
        slot->duration_ns = 0;
        if (evtimer_pending(slot->end, NULL))
            timer_set(slot->end, 0);
    } else if (request_socket_read_request(fd, &capture_request)) {
        struct error *error = start_recording(slot, &capture_request);

        if (error)
            on_recorded(slot, error);
        else
            event_add(slot->message, NULL);
    } else {
        slot_renew(slot);
    }
}

static void issue_socket(evutil_socket_t fd, short what, void *context)
{
    struct slot *slot = context;
    struct remote_supervisor *remote = slot->remote;

    if (!remote->child || slot->request_fd >= 0)
        return;
    AUTO_ERROR struct error *error = request_socket_create(remote->channel_fd, &slot->request_fd);

    if (error) {
        timer_set(slot->reissue, SECOND);
        return;
    }
    slot->message = event_new(remote->base, slot->request_fd, EV_READ, on_message, slot);
    event_add(slot->message, NULL);
}

static void restart_later(struct remote_supervisor *remote)
{
    timer_set(remote->restart, remote->restart_pause_ns);
    remote->restart_pause_ns = min_u64(2 * remote->restart_pause_ns, MAX_RESTART_PAUSE_NS);
}

/* The server's request sockets close when it exits, which ends their recordings. */
static void on_child_exit(void *context, int status)
{
    struct remote_supervisor *remote = context;

    if (monotonic_ns() - remote->started_ns > MAX_RESTART_PAUSE_NS)
        remote->restart_pause_ns = SECOND;
    log_line(LOG_WARNING, "the gRPC server ended with %s %d; starting it again in %s",
             WIFSIGNALED(status) ? "signal" : "status",
             WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status),
             format_duration(remote->restart_pause_ns).text);
    remote->child = NULL;
    close_indirect(&remote->channel_fd);
    restart_later(remote);
}

static struct error *start_child(struct remote_supervisor *remote)
{
    const struct remote_limits *limits = &remote->limits;
    AUTO_FREE char *duration = format_string("%" PRIu64, limits->max_duration_ns);
    AUTO_FREE char *bytes = format_string("%" PRIu64, limits->max_bytes);
    AUTO_FREE char *captures = format_string("%" PRIu64, limits->max_captures);
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(errno, "cannot start the gRPC server");
    AUTO_CLOSE int ours = ends[0], theirs = ends[1];
    struct child_settings settings = {
        .arguments = (const char *[]){REMOTE_COMMAND, remote->user, duration, bytes, captures,
                                      remote->group, NULL},
        .fds = {remote->listener_fd, theirs},
        .fd_count = 2,
        .is_for_user_request = true, /* it uses CPU time only when a client calls */
        .on_exit = on_child_exit,
        .context = remote,
    };
    struct error *error = child_start(remote->children, &settings, &remote->child);

    if (error)
        return error;
    evutil_make_socket_nonblocking(ours);
    shutdown(ours, SHUT_RD);
    remote->channel_fd = take_fd(&ours);
    remote->started_ns = monotonic_ns();
    for (size_t i = 0; i < limits->max_captures; i++)
        timer_set(remote->slots[i].reissue, 0);
    return NULL;
}

static void restart(evutil_socket_t fd, short what, void *remote)
{
    if (log_error(LOG_ERR, start_child(remote)))
        restart_later(remote);
}

struct error *remote_supervisor_create(struct event_base *base, struct children *children,
                                       const struct remote_settings *settings, const char *user,
                                       struct remote_supervisor **out)
{
    int listener_fd;
    struct error *error = tcp_listener_open(settings->address, &listener_fd);

    if (error)
        return error;
    struct remote_supervisor *remote = allocate(1, sizeof(*remote));

    *remote = (struct remote_supervisor){
        .base = base,
        .children = children,
        .limits = {.max_duration_ns = settings->max_duration_ns,
                   .max_bytes = settings->max_bytes,
                   .max_captures = settings->max_captures},
        .user = copy_string(user),
        .group = copy_string(settings->group),
        .listener_fd = listener_fd,
        .channel_fd = -1,
        .restart = evtimer_new(base, restart, remote),
        .restart_pause_ns = SECOND,
        .slots = allocate(settings->max_captures, sizeof(struct slot)),
    };
    for (struct slot *slot = remote->slots; slot < remote->slots + settings->max_captures; slot++)
        *slot = (struct slot){
            .remote = remote,
            .reissue = evtimer_new(base, issue_socket, slot),
            .request_fd = -1,
            .capture_fd = -1,
            .end = evtimer_new(base, on_time_up, slot),
        };
    error = start_child(remote);
    if (error)
        remote_supervisor_destroy(remote);
    else
        *out = remote;
    return error;
}

void remote_supervisor_destroy(struct remote_supervisor *remote)
{
    if (remote->child)
        child_release(remote->child, SIGKILL);
    for (size_t i = 0; i < remote->limits.max_captures; i++) {
        slot_clear(&remote->slots[i]);
        event_free(remote->slots[i].reissue);
        event_free(remote->slots[i].end);
    }
    /* This frees the port at once, though the child may not have ended yet. */
    shutdown(remote->listener_fd, SHUT_RDWR);
    close(remote->listener_fd);
    close_indirect(&remote->channel_fd);
    event_free(remote->restart);
    free(remote->slots);
    free(remote->user);
    free(remote->group);
    free(remote);
}
