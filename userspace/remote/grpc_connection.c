// SPDX-License-Identifier: BSD-2-Clause
/* The server's side of one HTTP/2 connection, on nghttp2 and libevent. */
#include "remote/grpc_connection.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <netdb.h>
#include <sys/socket.h>

#include "base/files.h"
#include "base/os/timer.h"
#include "base/text.h"
#include "base/vector.h"

/*
 * The time allowed for a call to begin, for its request to arrive, and (with extra time for its
 * size) for its reply to be read.
 */
#define TIMEOUT_NS (10 * SECOND)
#define LINGER_NS SECOND
/* A client that reads its reply more slowly than this is disconnected. */
#define MIN_READ_BYTES_PER_S (256 << 10)
#define MAX_UNSENT_BYTES (128 << 10)
#define MAX_HEADER_BYTES (16 << 10)

struct grpc_call {
    struct grpc_connection *connection;
    int32_t stream;
    struct event *timer;
    char *method;
    bool is_grpc; /* its content-type is gRPC's */
    uint64_t deadline_ns;
    size_t header_bytes;
    VECTOR(uint8_t) body;
    bool is_answered;
    int reply_fd;
    uint64_t reply_bytes; /* this and sent_bytes include the prefix */
    uint64_t sent_bytes;
    void (*on_close)(void *context); /* NULL unless the call is deferred */
    void *context;
};

struct grpc_connection {
    struct grpc_connection_settings settings;
    struct event_base *base;
    struct bufferevent *socket;
    nghttp2_session *session;
    struct event *flush;
    struct event *idle; /* a timer that ends a connection that has no calls, or is lingering */
    bool is_lingering;  /* all output is sent; input is discarded for LINGER_NS, until the close */
    char peer[64];
    VECTOR(struct grpc_call *) calls;
};

static void end_connection(struct grpc_connection *connection)
{
    connection->settings.on_end(connection->settings.end_context, connection);
}

static void flush_soon(struct grpc_connection *connection)
{
    event_active(connection->flush, 0, 0);
}

static void call_destroy(struct grpc_call *call)
{
    if (call->on_close)
        call->on_close(call->context);
    event_free(call->timer);
    close_indirect(&call->reply_fd);
    vector_deinit(&call->body);
    free(call->method);
    free(call);
}

void grpc_call_defer(struct grpc_call *call, void (*on_close)(void *context), void *context)
{
    call->on_close = on_close;
    call->context = context;
}

int grpc_call_socket(const struct grpc_call *call)
{
    return bufferevent_getfd(call->connection->socket);
}

const char *grpc_call_peer(const struct grpc_call *call)
{
    return call->connection->peer;
}

static void submit_response(struct grpc_call *call, const nghttp2_nv *headers, size_t count,
                            const nghttp2_data_provider *body)
{
    call->is_answered = true;
    nghttp2_submit_response(call->connection->session, call->stream, headers, count, body);
    timer_set(call->timer, TIMEOUT_NS + call->reply_bytes * SECOND / MIN_READ_BYTES_PER_S);
    flush_soon(call->connection);
}

void grpc_call_fail(struct grpc_call *call, enum grpc_status status, const char *message)
{
    AUTO_FREE char *number = format_string("%d", status), *escaped = grpc_escape(message);
    nghttp2_nv headers[] = {
        grpc_header(":status", call->is_grpc ? "200" : "415"),
        grpc_header("content-type", GRPC_CONTENT_TYPE),
        grpc_header("grpc-status", number),
        grpc_header("grpc-message", escaped),
    };

    if (!call->is_answered)
        submit_response(call, headers, ARRAY_LENGTH(headers), NULL);
}

static ssize_t read_reply(nghttp2_session *session, int32_t stream, uint8_t *out, size_t room,
                          uint32_t *flags, nghttp2_data_source *source, void *context)
{
    struct grpc_call *call = source->ptr;
    size_t size = min_u64(room, call->reply_bytes - call->sent_bytes);
    size_t prefix_bytes = min_u64(size, sub_sat(GRPC_PREFIX_BYTES, call->sent_bytes));
    uint8_t prefix[GRPC_PREFIX_BYTES];
    nghttp2_nv success = grpc_header("grpc-status", "0");

    grpc_put_prefix((uint32_t)(call->reply_bytes - GRPC_PREFIX_BYTES), prefix);
    if (prefix_bytes)
        memcpy(out, prefix + call->sent_bytes, prefix_bytes);
    if (!read_all_at(call->reply_fd, sub_sat(call->sent_bytes, GRPC_PREFIX_BYTES),
                     size - prefix_bytes, out + prefix_bytes))
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    call->sent_bytes += size;
    if (call->sent_bytes == call->reply_bytes) {
        *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
        nghttp2_submit_trailer(session, stream, &success, 1);
    }
    return (ssize_t)size;
}

void grpc_call_reply(struct grpc_call *call, int message_fd)
{
    AUTO_CLOSE int fd = message_fd;
    off_t size = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);
    nghttp2_nv headers[] = {grpc_header(":status", "200"),
                            grpc_header("content-type", GRPC_CONTENT_TYPE)};

    if (size < 0 || size > INT32_MAX)
        grpc_call_fail(call, GRPC_INTERNAL, "the reply does not fit in a message");
    if (call->is_answered)
        return;
    call->reply_fd = take_fd(&fd);
    call->reply_bytes = GRPC_PREFIX_BYTES + (uint64_t)size;
    submit_response(call, headers, ARRAY_LENGTH(headers),
                    &(nghttp2_data_provider){.source.ptr = call, .read_callback = read_reply});
}

static void on_call_timeout(evutil_socket_t fd, short what, void *context)
{
    struct grpc_call *call = context;

    if (call->is_answered) /* the client is not reading its reply, so it would not read an error */
        end_connection(call->connection);
    else
        grpc_call_fail(call, GRPC_DEADLINE_EXCEEDED, "the call took too long");
}

static void dispatch(struct grpc_call *call)
{
    const struct grpc_connection_settings *settings = &call->connection->settings;
    struct grpc_request request = {.method = call->method ?: "", .deadline_ns = call->deadline_ns};
    AUTO_ERROR struct error *error = NULL;

    if (call->is_grpc)
        error = grpc_unframe(call->body.items, call->body.count, &request.message);
    else
        error = error_new("this port speaks only gRPC, for XProf's Capture Profile");

    if (error) {
        grpc_call_fail(call, GRPC_INVALID_ARGUMENT, error->message);
        return;
    }
    evtimer_del(call->timer);
    if (call->deadline_ns != UINT64_MAX)
        timer_set(call->timer, sub_sat(call->deadline_ns, monotonic_ns()));
    settings->on_call(settings->call_context, call, &request);
    vector_deinit(&call->body);
}

static struct grpc_call *unanswered_call(nghttp2_session *session, int32_t stream)
{
    struct grpc_call *call = nghttp2_session_get_stream_user_data(session, stream);

    return call && !call->is_answered ? call : NULL;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct grpc_connection *connection = context;

    if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    struct grpc_call *call = allocate(1, sizeof(*call));

    *call = (struct grpc_call){
        .connection = connection,
        .stream = frame->hd.stream_id,
        .timer = evtimer_new(connection->base, on_call_timeout, call),
        .deadline_ns = UINT64_MAX,
        .reply_fd = -1,
    };
    vector_push(&connection->calls, call);
    evtimer_del(connection->idle);
    timer_set(call->timer, TIMEOUT_NS);
    return nghttp2_session_set_stream_user_data(session, call->stream, call);
}

/* nghttp2 has checked that the name and the value are text, and has NUL-terminated them. */
static int on_header(nghttp2_session *session, const nghttp2_frame *frame,
                     const uint8_t *name_bytes, size_t name_size, const uint8_t *value_bytes,
                     size_t value_size, uint8_t flags, void *context)
{
    struct grpc_call *call = unanswered_call(session, frame->hd.stream_id);
    const char *name = (const char *)name_bytes, *value = (const char *)value_bytes;
    uint64_t timeout_ns;

    if (!call)
        return 0;
    call->header_bytes += name_size + value_size;
    if (call->header_bytes > MAX_HEADER_BYTES)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    if (strcmp(name, ":path") == 0)
        replace_string(&call->method, value);
    else if (strcmp(name, "content-type") == 0)
        call->is_grpc = starts_with(value, GRPC_CONTENT_TYPE);
    else if (strcmp(name, "grpc-timeout") == 0 && grpc_parse_timeout(value, &timeout_ns) &&
             __builtin_add_overflow(monotonic_ns(), timeout_ns, &call->deadline_ns))
        call->deadline_ns = UINT64_MAX;
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *data,
                   size_t size, void *context)
{
    struct grpc_call *call = unanswered_call(session, stream);

    if (call && call->body.count + size > GRPC_MAX_REQUEST_BYTES) {
        grpc_call_fail(call, GRPC_RESOURCE_EXHAUSTED, "a request may have at most 64 KiB");
    } else if (call && size) {
        vector_reserve(&call->body, call->body.count + size);
        memcpy(call->body.items + call->body.count, data, size);
        call->body.count += size;
    }
    return 0;
}

static bool ends_stream(const nghttp2_frame *frame)
{
    return (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
           frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct grpc_call *call = unanswered_call(session, frame->hd.stream_id);

    if (call && ends_stream(frame))
        dispatch(call);
    return 0;
}

/* If the reply ended before the request did, tells the client to stop sending. */
static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    int32_t stream = frame->hd.stream_id;

    if (ends_stream(frame) && nghttp2_session_get_stream_remote_close(session, stream) == 0)
        nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, stream, NGHTTP2_NO_ERROR);
    return 0;
}

static int on_stream_close(nghttp2_session *session, int32_t stream, uint32_t code, void *context)
{
    struct grpc_connection *connection = context;

    for (size_t i = 0; i < connection->calls.count; i++) {
        struct grpc_call *call = connection->calls.items[i];

        if (call->stream == stream) {
            vector_remove(&connection->calls, i, 1);
            call_destroy(call);
            if (!connection->calls.count)
                timer_set(connection->idle, TIMEOUT_NS);
            break;
        }
    }
    return 0;
}

static size_t unsent_bytes(const struct grpc_connection *connection)
{
    return evbuffer_get_length(bufferevent_get_output(connection->socket));
}

static ssize_t on_send(nghttp2_session *session, const uint8_t *bytes, size_t size, int flags,
                       void *context)
{
    struct grpc_connection *connection = context;

    if (unsent_bytes(connection) >= MAX_UNSENT_BYTES)
        return NGHTTP2_ERR_WOULDBLOCK;
    return bufferevent_write(connection->socket, bytes, size) < 0 ? NGHTTP2_ERR_CALLBACK_FAILURE
                                                                  : (ssize_t)size;
}

static void flush(struct grpc_connection *connection)
{
    nghttp2_session *session = connection->session;

    if (connection->is_lingering)
        return;
    if (nghttp2_session_send(session) != 0) {
        end_connection(connection);
        return;
    }
    /* Stop reading requests from a client that does not read its replies. */
    if (unsent_bytes(connection) >= MAX_UNSENT_BYTES)
        bufferevent_disable(connection->socket, EV_READ);
    else
        bufferevent_enable(connection->socket, EV_READ);
    if (unsent_bytes(connection) || nghttp2_session_want_read(session) ||
        nghttp2_session_want_write(session))
        return;
    /*
     * Wait before closing: to close with unread input would reset the connection, and lose the end
     * of a reply.
     */
    connection->is_lingering = true;
    shutdown(bufferevent_getfd(connection->socket), SHUT_WR);
    timer_set(connection->idle, LINGER_NS);
}

static void on_flush(evutil_socket_t fd, short what, void *connection)
{
    flush(connection);
}

static void on_written(struct bufferevent *socket, void *connection)
{
    flush(connection);
}

static void on_readable(struct bufferevent *socket, void *context)
{
    struct grpc_connection *connection = context;
    struct evbuffer *input = bufferevent_get_input(socket);
    size_t size = evbuffer_get_length(input);

    if (!connection->is_lingering &&
        nghttp2_session_mem_recv(connection->session, evbuffer_pullup(input, -1), size) < 0) {
        end_connection(connection);
        return;
    }
    evbuffer_drain(input, size);
    flush(connection);
}

static void on_socket_error(struct bufferevent *socket, short what, void *connection)
{
    end_connection(connection);
}

static void on_idle(evutil_socket_t fd, short what, void *connection)
{
    end_connection(connection);
}

static nghttp2_session *session_create(struct grpc_connection *connection)
{
    static const nghttp2_settings_entry limits[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, GRPC_MAX_STREAMS},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, MAX_HEADER_BYTES},
    };
    nghttp2_session_callbacks *callbacks;
    nghttp2_option *options;
    nghttp2_session *session;

    if (nghttp2_session_callbacks_new(&callbacks) || nghttp2_option_new(&options))
        out_of_memory();
    nghttp2_option_set_no_closed_streams(options, true);
    nghttp2_session_callbacks_set_send_callback(callbacks, on_send);
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
    if (nghttp2_session_server_new2(&session, callbacks, connection, options) ||
        nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, limits, ARRAY_LENGTH(limits)))
        out_of_memory();
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    return session;
}

static void read_peer_address(struct grpc_connection *connection, int fd)
{
    struct sockaddr_storage address;
    socklen_t size = sizeof(address);

    if (getpeername(fd, (struct sockaddr *)&address, &size) < 0 ||
        getnameinfo((struct sockaddr *)&address, size, connection->peer, sizeof(connection->peer),
                    NULL, 0, NI_NUMERICHOST) != 0)
        strcpy(connection->peer, "an unknown address");
}

struct grpc_connection *grpc_connection_create(struct event_base *base, int fd,
                                               const struct grpc_connection_settings *settings)
{
    struct grpc_connection *connection = allocate(1, sizeof(*connection));

    *connection = (struct grpc_connection){
        .settings = *settings,
        .base = base,
        .socket = bufferevent_socket_new(base, fd, BEV_OPT_CLOSE_ON_FREE),
        .session = session_create(connection),
        .flush = event_new(base, -1, 0, on_flush, connection),
        .idle = evtimer_new(base, on_idle, connection),
    };
    if (!connection->socket || !connection->flush || !connection->idle)
        out_of_memory();
    read_peer_address(connection, fd);
    bufferevent_setcb(connection->socket, on_readable, on_written, on_socket_error, connection);
    timer_set(connection->idle, TIMEOUT_NS);
    flush_soon(connection);
    return connection;
}

void grpc_connection_destroy(struct grpc_connection *connection)
{
    vector_for_each (call, &connection->calls)
        call_destroy(*call);
    vector_deinit(&connection->calls);
    nghttp2_session_del(connection->session);
    bufferevent_free(connection->socket);
    event_free(connection->flush);
    event_free(connection->idle);
    free(connection);
}

bool grpc_connection_has_deferred_call(const struct grpc_connection *connection)
{
    vector_for_each (call, &connection->calls)
        if ((*call)->on_close)
            return true;
    return false;
}

void grpc_connection_shut_down(struct grpc_connection *connection)
{
    nghttp2_submit_goaway(connection->session, NGHTTP2_FLAG_NONE,
                          nghttp2_session_get_last_proc_stream_id(connection->session),
                          NGHTTP2_NO_ERROR, NULL, 0);
    flush_soon(connection);
}
