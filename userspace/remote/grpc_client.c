// SPDX-License-Identifier: BSD-2-Clause
/* A blocking gRPC client, on nghttp2 and poll(). */
#include "remote/grpc_client.h"

#include <errno.h>
#include <inttypes.h>
#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/units.h"

#define CONNECT_TIMEOUT_NS (10 * SECOND)
#define WINDOW_BYTES (16 << 20)  /* HTTP/2's flow-control window */
#define MAX_BODY_BYTES INT32_MAX /* protobuf's limit */
#define MAX_TIMEOUT_S 99999999   /* grpc-timeout has at most 8 digits */
#define NO_SERVER_REMEDY "start one with stallplane.server.start, or the daemon's --grpc"

struct exchange {
    int fd;
    struct grpc_client_reply *reply;
    VECTOR(uint8_t) request;
    size_t sent_bytes;
    bool has_status;
    char *status_message;
    bool is_stream_closed;
};

static void exchange_deinit(struct exchange *exchange)
{
    vector_deinit(&exchange->request);
    free(exchange->status_message);
}

void grpc_client_reply_deinit(struct grpc_client_reply *reply)
{
    vector_deinit(&reply->body);
}

/* Returns false at the deadline. */
static bool wait_for(int fd, short events, uint64_t deadline_ns)
{
    for (uint64_t left_ns; (left_ns = sub_sat(deadline_ns, monotonic_ns()));)
        if (poll(&(struct pollfd){.fd = fd, .events = events}, 1,
                 (int)min_u64(left_ns / MILLISECOND + 1, INT32_MAX)) > 0)
            return true;
    return false;
}

static ssize_t on_send(nghttp2_session *session, const uint8_t *bytes, size_t size, int flags,
                       void *context)
{
    struct exchange *exchange = context;
    ssize_t sent = TEMP_FAILURE_RETRY(send(exchange->fd, bytes, size, MSG_NOSIGNAL));

    if (sent >= 0)
        return sent;
    if (errno == EAGAIN)
        return NGHTTP2_ERR_WOULDBLOCK;
    /* Ignore the failure: a server that has closed may have sent a reply that can still be read. */
    return (ssize_t)size;
}

static ssize_t read_request(nghttp2_session *session, int32_t stream, uint8_t *out, size_t room,
                            uint32_t *flags, nghttp2_data_source *source, void *context)
{
    struct exchange *exchange = context;
    size_t size = min_u64(room, exchange->request.count - exchange->sent_bytes);

    memcpy(out, exchange->request.items + exchange->sent_bytes, size);
    exchange->sent_bytes += size;
    if (exchange->sent_bytes == exchange->request.count)
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    return (ssize_t)size;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *context)
{
    struct exchange *exchange = context;
    uint64_t status;

    if (strcmp((const char *)name, "grpc-message") == 0) {
        free(exchange->status_message);
        exchange->status_message = grpc_unescape((const char *)value);
    } else if (strcmp((const char *)name, "grpc-status") == 0 &&
               parse_unsigned((const char *)value, &status)) {
        exchange->has_status = true;
        exchange->reply->status = status <= GRPC_UNAVAILABLE ? status : GRPC_UNKNOWN;
    }
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *data,
                   size_t size, void *context)
{
    struct grpc_client_reply *reply = ((struct exchange *)context)->reply;

    if (reply->body.count + size > MAX_BODY_BYTES)
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    vector_reserve(&reply->body, reply->body.count + size + 1);
    memcpy(reply->body.items + reply->body.count, data, size);
    reply->body.count += size;
    return 0;
}

static int on_stream_close(nghttp2_session *session, int32_t stream, uint32_t code, void *context)
{
    ((struct exchange *)context)->is_stream_closed = true;
    return 0;
}

static nghttp2_session *session_create(struct exchange *exchange)
{
    static const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_ENABLE_PUSH, false},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, WINDOW_BYTES},
    };
    nghttp2_session_callbacks *callbacks;
    nghttp2_session *session;

    if (nghttp2_session_callbacks_new(&callbacks))
        out_of_memory();
    nghttp2_session_callbacks_set_send_callback(callbacks, on_send);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
    if (nghttp2_session_client_new(&session, callbacks, exchange) ||
        nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, settings, ARRAY_LENGTH(settings)) ||
        nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, 0, WINDOW_BYTES))
        out_of_memory();
    nghttp2_session_callbacks_del(callbacks);
    return session;
}

DEFINE_GUARD(nghttp2_session *, nghttp2_session_del)

static void submit(nghttp2_session *session, struct exchange *exchange,
                   const struct grpc_client_request *request)
{
    size_t size = cursor_left(&request->message);
    uint64_t timeout_s = sub_sat(request->deadline_ns, monotonic_ns()) / SECOND + 1;
    AUTO_FREE char *timeout = format_string("%" PRIu64 "S", min_u64(timeout_s, MAX_TIMEOUT_S));
    nghttp2_nv headers[] = {
        grpc_header(":method", "POST"),
        grpc_header(":scheme", "http"),
        grpc_header(":path", request->method),
        grpc_header(":authority", request->address),
        grpc_header("content-type", GRPC_CONTENT_TYPE),
        grpc_header("te", "trailers"),
        grpc_header("grpc-timeout", timeout),
    };

    exchange->request.count = GRPC_PREFIX_BYTES + size;
    vector_reserve(&exchange->request, exchange->request.count);
    grpc_put_prefix((uint32_t)size, exchange->request.items);
    memcpy(exchange->request.items + GRPC_PREFIX_BYTES, request->message.at, size);
    if (nghttp2_submit_request(session, NULL, headers, ARRAY_LENGTH(headers),
                               &(nghttp2_data_provider){.read_callback = read_request}, NULL) < 0)
        out_of_memory();
}

static struct error *run_exchange(nghttp2_session *session, struct exchange *exchange,
                                  uint64_t deadline_ns)
{
    uint8_t bytes[64 << 10];

    while (!exchange->is_stream_closed && nghttp2_session_send(session) == 0 &&
           nghttp2_session_want_read(session)) {
        if (!wait_for(exchange->fd, nghttp2_session_want_write(session) ? POLLIN | POLLOUT : POLLIN,
                      deadline_ns))
            return error_new("the server did not answer in time (is its process stopped?)");
        ssize_t size = TEMP_FAILURE_RETRY(recv(exchange->fd, bytes, sizeof(bytes), 0));

        if (size == 0 || (size < 0 && errno != EAGAIN))
            return error_new("the server closed the connection (has its job ended, or is this "
                             "another service's port?)");
        if (size > 0 && nghttp2_session_mem_recv(session, bytes, (size_t)size) < 0)
            break;
    }
    if (!exchange->is_stream_closed || !exchange->has_status)
        return error_new("the answer is not gRPC (is this the profiler's port?)");
    return NULL;
}

struct error *grpc_client_call_on(int fd, const struct grpc_client_request *request,
                                  struct grpc_client_reply *reply)
{
    CLEANUP(exchange_deinit) struct exchange exchange = {.fd = fd, .reply = reply};
    CLEANUP(nghttp2_session_del_indirect) nghttp2_session *session = session_create(&exchange);

    submit(session, &exchange, request);
    struct error *error = run_exchange(session, &exchange, request->deadline_ns);

    if (error) {
        reply->status = GRPC_UNAVAILABLE;
        return error;
    }
    if (reply->status != GRPC_OK && exchange.status_message && *exchange.status_message)
        return error_new("%s", exchange.status_message);
    if (reply->status != GRPC_OK)
        return error_new("the server failed with gRPC status %d (is this the profiler's port?)",
                         reply->status);
    error = grpc_unframe(reply->body.items, reply->body.count, &reply->message);
    reply->status = error ? GRPC_INTERNAL : GRPC_OK;
    return error;
}

/* Returns 0 or an errno. */
static int connect_to(const struct addrinfo *candidate, uint64_t deadline_ns, int *out)
{
    AUTO_CLOSE int fd = socket(candidate->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int failure = ETIMEDOUT;

    if (fd < 0 ||
        (connect(fd, candidate->ai_addr, candidate->ai_addrlen) < 0 && errno != EINPROGRESS))
        return errno;
    if (wait_for(fd, POLLOUT, min_u64(deadline_ns, monotonic_ns() + CONNECT_TIMEOUT_NS)))
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof(failure)});
    if (!failure)
        *out = take_fd(&fd);
    return failure;
}

DEFINE_GUARD(struct addrinfo *, freeaddrinfo)

static struct error *connect_to_address(const char *address, uint64_t deadline_ns, int *fd)
{
    const char *colon = strrchr(address, ':');

    if (!colon || colon == address)
        return error_new("this is not an address (write HOST:PORT)");
    int bracket_bytes = *address == '[' && colon[-1] == ']' ? 1 : 0;
    AUTO_FREE char *host =
        format_string("%.*s", (int)(colon - address) - 2 * bracket_bytes, address + bracket_bytes);
    CLEANUP(freeaddrinfo_indirect) struct addrinfo *candidates = NULL;
    struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    int failure = getaddrinfo(host, colon + 1, &hints, &candidates);

    if (failure)
        return error_new("cannot find the host: %s (check its name)", gai_strerror(failure));
    for (const struct addrinfo *candidate = candidates; candidate && *fd < 0;
         candidate = candidate->ai_next) {
        int result = connect_to(candidate, deadline_ns, fd);

        if (failure != ECONNREFUSED) /* a refusal is the most informative error, so keep it */
            failure = result;
    }
    if (*fd >= 0)
        return NULL;
    return error_remedy(error_system(failure, "cannot reach a profiler server"), NO_SERVER_REMEDY);
}

struct error *grpc_client_call(const struct grpc_client_request *request,
                               struct grpc_client_reply *reply)
{
    AUTO_CLOSE int fd = -1;

    reply->status = GRPC_UNAVAILABLE;
    struct error *error = connect_to_address(request->address, request->deadline_ns, &fd);

    if (error)
        return error;
    return grpc_client_call_on(fd, request, reply);
}
