// SPDX-License-Identifier: BSD-2-Clause
/* The listening socket and the list of connections. */
#include "remote/grpc_server.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "base/os/timer.h"
#include "base/vector.h"

#define ACCEPT_PAUSE_NS (100 * MILLISECOND)

struct grpc_server {
    struct event_base *base;
    struct grpc_connection_settings settings;
    int listener_fd; /* -1 after grpc_server_shut_down */
    struct event *accept_event;
    struct event *pause; /* a timer that resumes accepting after an error */
    VECTOR(struct grpc_connection *) connections; /* the oldest first */
};

static void drop_connection(struct grpc_server *server, size_t index)
{
    grpc_connection_destroy(server->connections.items[index]);
    vector_remove(&server->connections, index, 1);
}

static void exit_loop_if_done(struct grpc_server *server)
{
    if (server->listener_fd < 0 && !server->connections.count)
        event_base_loopexit(server->base, NULL);
}

static void on_connection_end(void *context, struct grpc_connection *connection)
{
    struct grpc_server *server = context;
    size_t index = 0;

    while (server->connections.items[index] != connection)
        index++;
    drop_connection(server, index);
    exit_loop_if_done(server);
}

/*
 * At the limit, drops the oldest connection that has no deferred call, so that idle connections
 * cannot keep a caller out. Returns whether there is room.
 */
static bool make_room(struct grpc_server *server)
{
    for (size_t i = 0; i < server->connections.count; i++)
        if (server->connections.count == GRPC_MAX_CONNECTIONS &&
            !grpc_connection_has_deferred_call(server->connections.items[i]))
            drop_connection(server, i);
    return server->connections.count < GRPC_MAX_CONNECTIONS;
}

static void on_accept(evutil_socket_t listener_fd, short what, void *context)
{
    struct grpc_server *server = context;
    AUTO_CLOSE int fd = accept4(listener_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    /*
     * Pause accepting. When descriptors or memory run out, the socket stays readable, and the event
     * loop would otherwise spin.
     */
    if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED) {
        event_del(server->accept_event);
        timer_set(server->pause, ACCEPT_PAUSE_NS);
    }
    if (fd < 0 || !make_room(server))
        return;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    vector_push(&server->connections,
                grpc_connection_create(server->base, take_fd(&fd), &server->settings));
}

static void on_pause_over(evutil_socket_t fd, short what, void *context)
{
    struct grpc_server *server = context;

    event_add(server->accept_event, NULL);
}

struct grpc_server *grpc_server_create(struct event_base *base, int listener_fd,
                                       grpc_handler *on_call, void *context)
{
    struct grpc_server *server = allocate(1, sizeof(*server));

    *server = (struct grpc_server){
        .base = base,
        .settings = {.on_call = on_call,
                     .call_context = context,
                     .on_end = on_connection_end,
                     .end_context = server},
        .listener_fd = listener_fd,
        .accept_event = event_new(base, listener_fd, EV_READ | EV_PERSIST, on_accept, server),
        .pause = evtimer_new(base, on_pause_over, server),
    };
    evutil_make_socket_nonblocking(listener_fd);
    event_add(server->accept_event, NULL);
    return server;
}

void grpc_server_destroy(struct grpc_server *server)
{
    while (server->connections.count)
        drop_connection(server, 0);
    vector_deinit(&server->connections);
    event_free(server->accept_event);
    event_free(server->pause);
    close_indirect(&server->listener_fd);
    free(server);
}

void grpc_server_shut_down(struct grpc_server *server)
{
    event_del(server->accept_event);
    evtimer_del(server->pause);
    close_indirect(&server->listener_fd);
    vector_for_each (connection, &server->connections)
        grpc_connection_shut_down(*connection);
    exit_loop_if_done(server);
}
