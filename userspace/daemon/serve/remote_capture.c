// SPDX-License-Identifier: BSD-2-Clause
/* The keeper of remote/capture_line.h: it keeps the server running, and records the host for it. */
#include "daemon/serve/remote_capture.h"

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
#include "daemon/core/listener.h"
#include "daemon/core/log.h"
#include "remote/capture_line.h"

#define MAX_RESTART_PAUSE_NS (64 * SECOND)
/* However the server behaves, it gets lines and collectors no faster than this. */
#define LINE_PAUSE_NS (50 * MILLISECOND)

/* One of the captures that may run at once. It is free again only when its collector has ended. */
struct slot {
    struct remote_capture *remote;
    struct event *reissue;
    int line_fd;
    struct event *message;
    struct recorder *recorder;
    int capture_fd;
    uint64_t duration_ns;
    struct event *end; /* pending only while it records */
};

struct remote_capture {
    struct event_base *base;
    struct children *children;
    struct remote_limits limits;
    char *user;
    char *group;
    int listener_fd; /* kept, so that calls queue up while the child restarts */
    int channel_fd;
    struct child *child;
    uint64_t started_ns;
    struct event *restart;
    uint64_t restart_pause_ns;
    struct slot *slots;
};

static void slot_clear(struct slot *slot)
{
    if (slot->message)
        event_free(take(slot->message));
    if (slot->recorder)
        recorder_destroy(take(slot->recorder));
    evtimer_del(slot->end);
    close_indirect(&slot->line_fd);
    close_indirect(&slot->capture_fd);
}

static void slot_renew(struct slot *slot)
{
    slot_clear(slot);
    timer_set(slot->reissue, LINE_PAUSE_NS);
}

static void on_recorded(void *context, struct error *error)
{
    struct slot *slot = context;

    if (error)
        log_line(LOG_WARNING, "a remote capture failed: %s", error->message);
    capture_line_deliver(slot->line_fd, error, slot->capture_fd);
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

    recorder_stop(slot->recorder, false);
}

/* Of the order, only the duration counts. */
static struct error *record(struct slot *slot, struct capture_order *order)
{
    struct remote_capture *remote = slot->remote;
    struct recorder_settings settings = {
        .request = {.level = LEVEL_NORMAL, .role = ROLE_RECORDING, .scope.kind = SCOPE_HOST},
        .capture_fd = memfd_create("capture", MFD_CLOEXEC),
        .is_on_request = true,
        .on_begin = on_begin,
        .on_end = on_recorded,
        .context = slot,
    };

    slot->capture_fd = settings.capture_fd;
    if (slot->capture_fd < 0)
        return error_system(errno, "cannot make a file in memory");
    capture_order_limit(order, &remote->limits, &settings.request);
    slot->duration_ns = order->duration_ns;
    strcpy(settings.request.title, "this host");
    log_line(LOG_NOTICE, "recording the host for %s, for a caller on the gRPC port",
             format_duration(slot->duration_ns).text);
    return recorder_start(remote->base, remote->children, &settings, &slot->recorder);
}

/* After the order, anything at all means that the recording should end. */
static void on_message(evutil_socket_t fd, short what, void *context)
{
    struct slot *slot = context;
    struct capture_order order;

    if (slot->recorder) {
        slot->duration_ns = 0;
        if (evtimer_pending(slot->end, NULL))
            timer_set(slot->end, 0);
    } else if (capture_line_read_order(fd, &order)) {
        struct error *error = record(slot, &order);

        if (error)
            on_recorded(slot, error);
        else
            event_add(slot->message, NULL);
    } else {
        slot_renew(slot);
    }
}

static void issue_line(evutil_socket_t fd, short what, void *context)
{
    struct slot *slot = context;
    struct remote_capture *remote = slot->remote;

    if (!remote->child || slot->line_fd >= 0)
        return;
    AUTO_ERROR struct error *error = capture_line_issue(remote->channel_fd, &slot->line_fd);

    if (error) {
        timer_set(slot->reissue, SECOND);
        return;
    }
    slot->message = event_new(remote->base, slot->line_fd, EV_READ, on_message, slot);
    event_add(slot->message, NULL);
}

static void restart_later(struct remote_capture *remote)
{
    timer_set(remote->restart, remote->restart_pause_ns);
    remote->restart_pause_ns = min_u64(2 * remote->restart_pause_ns, MAX_RESTART_PAUSE_NS);
}

/* Its lines close with it, which ends their recordings. */
static void on_child_exit(void *context, int status)
{
    struct remote_capture *remote = context;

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

static struct error *start_child(struct remote_capture *remote)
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
        .is_on_request = true, /* it never wakes but for a caller */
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

struct error *remote_capture_create(struct event_base *base, struct children *children,
                                    const struct remote_settings *settings, const char *user,
                                    struct remote_capture **out)
{
    int listener_fd;
    struct error *error = listener_open(settings->address, &listener_fd);

    if (error)
        return error;
    struct remote_capture *remote = allocate(1, sizeof(*remote));

    *remote = (struct remote_capture){
        .base = base,
        .children = children,
        .limits = {settings->max_duration_ns, settings->max_bytes, settings->max_captures},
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
            .reissue = evtimer_new(base, issue_line, slot),
            .line_fd = -1,
            .capture_fd = -1,
            .end = evtimer_new(base, on_time_up, slot),
        };
    error = start_child(remote);
    if (error)
        remote_capture_destroy(remote);
    else
        *out = remote;
    return error;
}

void remote_capture_destroy(struct remote_capture *remote)
{
    if (remote->child)
        child_dismiss(remote->child, SIGKILL);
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
