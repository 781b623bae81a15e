// SPDX-License-Identifier: BSD-2-Clause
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
    int listener_fd; /* -1 once it is winding down */
    struct event *arrival;
    struct event *pause;
    VECTOR(struct grpc_connection *) connections; /* the oldest first */
};

static void drop(struct grpc_server *server, size_t index)
{
    grpc_connection_destroy(server->connections.items[index]);
    vector_remove(&server->connections, index, 1);
}

static void leave_if_done(struct grpc_server *server)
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
    drop(server, index);
    leave_if_done(server);
}

/* Connections that only sit there must not keep a caller out. */
static bool make_room(struct grpc_server *server)
{
    for (size_t i = 0; i < server->connections.count; i++)
        if (server->connections.count == GRPC_MAX_CONNECTIONS &&
            !grpc_connection_is_busy(server->connections.items[i]))
            drop(server, i);
    return server->connections.count < GRPC_MAX_CONNECTIONS;
}

static void on_arrival(evutil_socket_t listener_fd, short what, void *context)
{
    struct grpc_server *server = context;
    AUTO_CLOSE int fd = accept4(listener_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    /* Out of descriptors or memory, the socket stays readable, and we would spin. */
    if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED) {
        event_del(server->arrival);
        timer_set(server->pause, ACCEPT_PAUSE_NS);
    }
    if (fd < 0 || !make_room(server))
        return;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){true}, sizeof(int));
    vector_push(&server->connections,
                grpc_connection_create(server->base, take_fd(&fd), &server->settings));
}

static void on_pause_over(evutil_socket_t fd, short what, void *context)
{
    struct grpc_server *server = context;

    event_add(server->arrival, NULL);
}

struct grpc_server *grpc_server_create(struct event_base *base, int listener_fd,
                                       grpc_handler *on_call, void *context)
{
    struct grpc_server *server = allocate(1, sizeof(*server));

    *server = (struct grpc_server){
        .base = base,
        .settings = {on_call, context, on_connection_end, server},
        .listener_fd = listener_fd,
        .arrival = event_new(base, listener_fd, EV_READ | EV_PERSIST, on_arrival, server),
        .pause = evtimer_new(base, on_pause_over, server),
    };
    evutil_make_socket_nonblocking(listener_fd);
    event_add(server->arrival, NULL);
    return server;
}

void grpc_server_destroy(struct grpc_server *server)
{
    while (server->connections.count)
        drop(server, 0);
    vector_deinit(&server->connections);
    event_free(server->arrival);
    event_free(server->pause);
    close_indirect(&server->listener_fd);
    free(server);
}

void grpc_server_shut_down(struct grpc_server *server)
{
    event_del(server->arrival);
    evtimer_del(server->pause);
    close_indirect(&server->listener_fd);
    vector_for_each (connection, &server->connections)
        grpc_connection_shut_down(*connection);
    leave_if_done(server);
}
