// SPDX-License-Identifier: BSD-2-Clause
/* The daemon's side: keeps the HTTP server running, and replies to it without trusting it. */
#include "daemon/serve/metrics_server.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "daemon/core/log.h"
#include "daemon/core/tcp_listener.h"

#define MAX_RESTART_PAUSE_S 64
/* The minimum time between replies, which bounds what frequent scrapes cost the daemon. */
static const struct timeval reply_pause = {.tv_usec = 100000};

struct metrics_server {
    struct event_base *base;
    struct children *children;
    struct metrics *metrics;
    char *user;
    int listener_fd; /* the daemon keeps it open, so scrapes queue while the child restarts */
    struct child *child;
    struct bufferevent *channel;
    struct event *restart;
    struct event *resume_reading; /* a timer that ends reply_pause */
    time_t restart_pause_s;
};

static void on_request(struct bufferevent *channel, void *context)
{
    struct metrics_server *server = context;
    struct evbuffer *input = bufferevent_get_input(channel);
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    if (!out)
        out_of_memory();
    metrics_write(server->metrics, out);
    if (fclose(out) != 0)
        out_of_memory();
    struct metrics_reply header = {
        .size_bytes = (uint32_t)size,
        .is_monitoring = metrics_is_monitoring(server->metrics),
        .is_paused = metrics_daemon_stats(server->metrics)->is_paused,
    };

    evbuffer_drain(input, evbuffer_get_length(input));
    bufferevent_disable(channel, EV_READ);
    bufferevent_write(channel, &header, sizeof(header));
    bufferevent_write(channel, text, size);
    server->restart_pause_s = 1;
}

static void on_reply_sent(struct bufferevent *channel, void *context)
{
    struct metrics_server *server = context;

    evtimer_add(server->resume_reading, &reply_pause);
}

static void resume_reading(evutil_socket_t fd, short what, void *context)
{
    struct metrics_server *server = context;

    bufferevent_enable(server->channel, EV_READ);
}

static void close_channel(struct metrics_server *server)
{
    evtimer_del(server->resume_reading);
    if (server->channel)
        bufferevent_free(take(server->channel));
}

static void restart_later(struct metrics_server *server)
{
    evtimer_add(server->restart, &(struct timeval){.tv_sec = server->restart_pause_s});
    if (server->restart_pause_s < MAX_RESTART_PAUSE_S)
        server->restart_pause_s *= 2;
}

static void on_child_exit(void *context, int status)
{
    struct metrics_server *server = context;

    log_line(LOG_WARNING, "the metrics server ended with %s %d; starting it again in %ld s",
             WIFSIGNALED(status) ? "signal" : "status",
             WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status),
             (long)server->restart_pause_s);
    server->child = NULL;
    close_channel(server);
    restart_later(server);
}

static struct error *start_child(struct metrics_server *server)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(errno, "cannot start the metrics server");
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    struct child_settings settings = {
        .arguments = (const char *[]){METRICS_COMMAND, server->user, NULL},
        .fds = {server->listener_fd, theirs},
        .fd_count = 2,
        .on_exit = on_child_exit,
        .context = server,
    };
    struct error *error = child_start(server->children, &settings, &server->child);

    if (error)
        return error;
    server->channel = bufferevent_socket_new(server->base, take_fd(&ours), BEV_OPT_CLOSE_ON_FREE);
    if (!server->channel)
        out_of_memory();
    bufferevent_setcb(server->channel, on_request, on_reply_sent, NULL, server);
    bufferevent_enable(server->channel, EV_READ);
    return NULL;
}

static void restart(evutil_socket_t fd, short what, void *context)
{
    if (log_error(LOG_ERR, start_child(context)))
        restart_later(context);
}

struct error *metrics_server_create(struct event_base *base, struct children *children,
                                    const char *address, const char *user, struct metrics *metrics,
                                    struct metrics_server **out)
{
    int listener_fd;
    struct error *error = tcp_listener_open(address, &listener_fd);

    if (error)
        return error_context(error, "cannot serve metrics");
    struct metrics_server *server = allocate(1, sizeof(*server));

    *server = (struct metrics_server){
        .base = base,
        .children = children,
        .metrics = metrics,
        .user = copy_string(user),
        .listener_fd = listener_fd,
        .restart = evtimer_new(base, restart, server),
        .resume_reading = evtimer_new(base, resume_reading, server),
        .restart_pause_s = 1,
    };
    error = start_child(server);
    if (error)
        metrics_server_destroy(server);
    else
        *out = server;
    return error;
}

void metrics_server_destroy(struct metrics_server *server)
{
    if (server->child)
        child_release(server->child, SIGKILL);
    close_channel(server);
    /* This frees the port at once, though the child may not have ended yet. */
    shutdown(server->listener_fd, SHUT_RDWR);
    close(server->listener_fd);
    event_free(server->restart);
    event_free(server->resume_reading);
    free(server->user);
    free(server);
}
