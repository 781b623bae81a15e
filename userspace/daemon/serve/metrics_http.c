// SPDX-License-Identifier: BSD-2-Clause
/* The HTTP server: an unprivileged child, which asks the daemon for the metrics at each request. */
#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "daemon/core/log.h"
#include "daemon/serve/metrics_server.h"

#define MAX_CONNECTIONS 64
#define MAX_WAITING_REQUESTS 32
#define MAX_REQUEST_BYTES 8192
#define IDLE_TIMEOUT_S 10
#define DAEMON_TIMEOUT_S 5

struct server {
    struct event_base *base;
    struct bufferevent *channel; /* the socket to the daemon */
    struct event *timeout;       /* fires if the daemon does not reply in time */
    bool awaits_daemon_reply;
    /* One reply from the daemon serves all the waiting requests. */
    struct evhttp_request *waiting[MAX_WAITING_REQUESTS];
    size_t waiting_count;
    /* A circular array of the latest connections. It holds a reference to each. */
    struct bufferevent *connections[MAX_CONNECTIONS];
    size_t accepted; /* the number of connections so far */
};

static void send_reply(struct evhttp_request *request, int status, const char *type)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);

    evhttp_add_header(headers, "Content-Type", type);
    evhttp_add_header(headers, "Connection", "close");
    evhttp_send_reply(request, status, NULL, NULL);
}

static void reply_with_text(struct evhttp_request *request, int status, const char *text)
{
    evbuffer_add_printf(evhttp_request_get_output_buffer(request), "%s\n", text);
    send_reply(request, status, "text/plain");
}

static bool has_path(struct evhttp_request *request, const char *wanted)
{
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));

    return path && strcmp(path, wanted) == 0;
}

static void on_request(struct evhttp_request *request, void *context)
{
    struct server *server = context;

    if (!has_path(request, "/metrics") && !has_path(request, "/healthz") &&
        !has_path(request, "/livez")) {
        reply_with_text(request, HTTP_NOTFOUND, "stallplane serves /metrics, /healthz and /livez");
    } else if (server->waiting_count == MAX_WAITING_REQUESTS) {
        reply_with_text(request, HTTP_SERVUNAVAIL, "too many requests at once");
    } else {
        if (!server->waiting_count)
            evtimer_add(server->timeout, &(struct timeval){.tv_sec = DAEMON_TIMEOUT_S});
        if (!server->awaits_daemon_reply)
            bufferevent_write(server->channel, "?", 1);
        server->awaits_daemon_reply = true;
        server->waiting[server->waiting_count++] = request;
    }
}

static void fail_waiting(evutil_socket_t fd, short what, void *context)
{
    struct server *server = context;

    while (server->waiting_count)
        reply_with_text(server->waiting[--server->waiting_count], HTTP_SERVUNAVAIL,
                        "the daemon does not answer");
}

static void on_daemon_reply(struct bufferevent *channel, void *context)
{
    struct server *server = context;
    struct evbuffer *input = bufferevent_get_input(channel);
    struct metrics_reply header;

    if (evbuffer_copyout(input, &header, sizeof(header)) != sizeof(header) ||
        evbuffer_get_length(input) < sizeof(header) + header.size_bytes)
        return;
    evbuffer_drain(input, sizeof(header));
    while (server->waiting_count) {
        struct evhttp_request *request = server->waiting[--server->waiting_count];

        if (has_path(request, "/metrics")) {
            /* The replies share one buffer, so slow readers do not hold a copy each. */
            evbuffer_add_buffer_reference(evhttp_request_get_output_buffer(request), input);
            send_reply(request, HTTP_OK, "text/plain; version=0.0.4; charset=utf-8");
        } else if (header.is_monitoring) {
            reply_with_text(request, HTTP_OK, "ok");
        } else if (header.is_paused) {
            reply_with_text(request, has_path(request, "/livez") ? HTTP_OK : HTTP_SERVUNAVAIL,
                            "the probes are unloaded until the daemon is back within its budget");
        } else {
            reply_with_text(request, HTTP_SERVUNAVAIL, "the probes are not running");
        }
    }
    evbuffer_drain(input, header.size_bytes);
    evtimer_del(server->timeout);
    server->awaits_daemon_reply = false;
}

static void on_daemon_gone(struct bufferevent *channel, short what, void *context)
{
    struct server *server = context;

    event_base_loopbreak(server->base);
}

/* If evhttp still uses the connection, evhttp will read end-of-file and drop its own reference. */
static void close_connection(struct bufferevent *connection)
{
    if (!connection)
        return;
    shutdown(bufferevent_getfd(connection), SHUT_RDWR);
    bufferevent_decref(connection);
}

/*
 * evhttp has no limit on connections before libevent 2.2, so they are limited here. A new
 * connection displaces the oldest, so that idle ones cannot keep Prometheus out.
 */
static struct bufferevent *create_connection(struct event_base *base, void *context)
{
    struct server *server = context;
    struct bufferevent **slot = &server->connections[server->accepted++ % MAX_CONNECTIONS];

    close_connection(*slot);
    *slot = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
    if (!*slot)
        out_of_memory();
    bufferevent_incref(*slot);
    bufferevent_setwatermark(*slot, EV_READ, 0, (size_t)2 * MAX_REQUEST_BYTES);
    return *slot;
}

/*
 * Errors other than EINVAL are ignored. A burst of connections may use up the descriptors, but the
 * event loop's next iteration frees some.
 */
static void on_accept_error(struct evconnlistener *listener, void *context)
{
    if (errno == EINVAL) /* the daemon has shut the socket down */
        event_base_loopbreak(evconnlistener_get_base(listener));
}

static void run_server(struct server *server)
{
    struct evhttp *http = evhttp_new(server->base);
    struct evhttp_bound_socket *bound =
        http ? evhttp_accept_socket_with_handle(http, METRICS_LISTENER_FD) : NULL;

    server->channel = bufferevent_socket_new(server->base, METRICS_CHANNEL_FD, 0);
    server->timeout = evtimer_new(server->base, fail_waiting, server);
    if (!bound || !server->channel || !server->timeout)
        out_of_memory();
    bufferevent_setcb(server->channel, on_daemon_reply, NULL, on_daemon_gone, server);
    bufferevent_enable(server->channel, EV_READ);
    evhttp_set_allowed_methods(http, EVHTTP_REQ_GET);
    evhttp_set_max_headers_size(http, MAX_REQUEST_BYTES);
    evhttp_set_max_body_size(http, 0);
    evhttp_set_timeout(http, IDLE_TIMEOUT_S);
    evhttp_set_bevcb(http, create_connection, server);
    evhttp_set_gencb(http, on_request, server);
    evconnlistener_set_error_cb(evhttp_bound_socket_get_listener(bound), on_accept_error);
    event_base_dispatch(server->base);
    fail_waiting(-1, 0, server);
    evhttp_free(http);
    for (size_t i = 0; i < MAX_CONNECTIONS; i++)
        close_connection(server->connections[i]);
    event_free(server->timeout);
    bufferevent_free(server->channel);
}

int metrics_http_command(int argc, char **argv)
{
    struct error *error = NULL;

    if (argc == 2 && fcntl(METRICS_CHANNEL_FD, F_GETFD) >= 0)
        error = child_drop_privileges(argv[1]);
    else
        error = error_new("`" METRICS_COMMAND "` is for `stallplane daemon` to run");

    if (log_error(LOG_ERR, error))
        return EXIT_FAILURE;
    struct server server = {.base = event_base_new()};

    if (!server.base)
        out_of_memory();
    signal(SIGPIPE, SIG_IGN);
    run_server(&server);
    event_base_free(server.base);
    return EXIT_SUCCESS;
}
