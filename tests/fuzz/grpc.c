// SPDX-License-Identifier: BSD-2-Clause
/*
 * Fuzzes network input: a client's bytes to the gRPC server, or a server's bytes to the client.
 * nghttp2 gives the fuzzer no coverage feedback, so the parsers behind it also get input directly.
 * The first byte chooses the target, and how the bytes are split into reads.
 */
#include <event2/event.h>
#include <signal.h>
#include <sys/socket.h>

#include "remote/grpc_client.h"
#include "remote/profile_reply.h"
#include "tests/fuzz/fuzz.h"

enum {
    TO_SERVER,
    TO_CLIENT,
    AS_BODY,
    AS_HEADER,
    TARGETS,
    WINDS_DOWN = 1 << 2,
    NEVER_READS = 1 << 3,
    PIECE_SHIFT = 4,
};

#define MAX_INPUT_BYTES (128 << 10) /* a socket holds this much */
#define LARGE_REPLY_BYTES (512 << 10)

static const struct remote_limits limits = {60 * SECOND, 1 << 20, 1};

struct server {
    struct grpc_connection *connection;
    int watched_calls;
};

static struct error *parse_and_validate(struct cursor message, uint64_t deadline_ns,
                                        struct profile_request *request)
{
    if (!profile_request_parse(message, request))
        return error_new("garbled: %.*s", (int)min_u64(cursor_left(&message), 64), message.at);
    struct error *error = profile_request_check(request, &limits, deadline_ns);

    REQUIRE(memchr(request->session, '\0', sizeof(request->session)));
    REQUIRE(error || (request->capture.duration_ns && request->delay_ns <= MAX_DELAY_NS));
    return error;
}

static void on_close(void *context)
{
    REQUIRE(((struct server *)context)->watched_calls-- > 0);
}

/* The form of the reply decides whether it is small, larger than any buffer, or never comes. */
static void on_call(void *context, struct grpc_call *call, const struct grpc_request *asked)
{
    struct server *server = context;
    struct profile_request request = {.form = REPLY_AS_CAPTURE};
    struct error *error = parse_and_validate(asked->message, asked->deadline_ns, &request);

    REQUIRE(cursor_left(&asked->message) <= GRPC_MAX_REQUEST_BYTES);
    REQUIRE(++server->watched_calls <= GRPC_MAX_STREAMS);
    grpc_call_defer(call, on_close, server);
    if (error) {
        profile_refuse(call, request.form, GRPC_INVALID_ARGUMENT, error);
    } else if (request.form == REPLY_AS_TOOL) {
        grpc_call_reply(call, -1);
    } else if (request.form == REPLY_AS_XSPACE) {
        struct memory_file file = memory_file_of("", 0);

        REQUIRE(ftruncate(file.fd, LARGE_REPLY_BYTES) == 0);
        grpc_call_reply(call, file.fd);
    }
}

static void on_end(void *context, struct grpc_connection *connection)
{
    REQUIRE(connection == take(((struct server *)context)->connection));
    grpc_connection_destroy(connection);
}

static void settle(struct event_base *base, int fd, uint8_t choices)
{
    static char answer[256 << 10];

    do
        event_base_loop(base, EVLOOP_NONBLOCK);
    while (!(choices & NEVER_READS) && read(fd, answer, sizeof(answer)) > 0);
}

static void feed_server(uint8_t choices, const uint8_t *data, size_t size)
{
    static struct event_base *base;
    struct server server = {0};
    size_t piece = size / (1 + (size_t)(choices >> PIECE_SHIFT)) + 1;
    int ends[2];

    base = base ?: event_base_new();
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    server.connection = grpc_connection_create(
        base, ends[0], &(struct grpc_connection_settings){on_call, &server, on_end, &server});
    for (size_t at = 0; at < size && server.connection; at += piece) {
        if (write(ends[1], data + at, min_u64(piece, size - at)) < 0)
            break;
        settle(base, ends[1], choices);
        if (!at && (choices & WINDS_DOWN) && server.connection)
            grpc_connection_shut_down(server.connection);
    }
    shutdown(ends[1], SHUT_RDWR); /* a close takes effect late if /proc/PID/fd is being read */
    close(ends[1]);
    settle(base, -1, NEVER_READS);
    REQUIRE(!server.connection && !server.watched_calls);
}

static void feed_client(const uint8_t *data, size_t size)
{
    CLEANUP(grpc_client_reply_deinit) struct grpc_client_reply answer = {0};
    struct grpc_client_request question = {"fuzz:1", PROFILE_METHOD, cursor_over("", 0),
                                           UINT64_MAX};
    int ends[2];

    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    AUTO_CLOSE int ours = ends[0], theirs = ends[1];

    REQUIRE(write_all(theirs, data, size) == 0 && shutdown(theirs, SHUT_RDWR) == 0);
    AUTO_ERROR struct error *error = grpc_client_call_on(ours, &question, &answer);

    REQUIRE(!error == (answer.status == GRPC_OK));
    REQUIRE(error || cursor_left(&answer.message) + GRPC_PREFIX_BYTES == answer.body.count);
}

static void feed_body(const uint8_t *data, size_t size)
{
    struct cursor message;
    struct profile_request request;
    struct error *error = grpc_unframe(data, size, &message);

    REQUIRE(error || cursor_left(&message) + GRPC_PREFIX_BYTES == size);
    error_destroy(error);
    error_destroy(parse_and_validate(cursor_over(data, size), UINT64_MAX, &request));
}

static void feed_header(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = memcpy(allocate(size + 1, 1), data, size);
    AUTO_FREE char *escaped = grpc_escape(text), *again = grpc_unescape(escaped);
    uint64_t timeout_ns;

    REQUIRE(strcmp(again, text) == 0);
    REQUIRE(nghttp2_check_header_value((uint8_t *)escaped, strlen(escaped)));
    REQUIRE(!grpc_parse_timeout(text, &timeout_ns) || strlen(text) <= strlen("99999999H"));
    free(grpc_unescape(text));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size-- || size > MAX_INPUT_BYTES)
        return 0;
    uint8_t choices = *data++;

    (void)signal(SIGPIPE, SIG_IGN);
    if (choices % TARGETS == TO_SERVER)
        feed_server(choices, data, size);
    else if (choices % TARGETS == TO_CLIENT)
        feed_client(data, size);
    else if (choices % TARGETS == AS_BODY)
        feed_body(data, size);
    else
        feed_header(data, size);
    return 0;
}
