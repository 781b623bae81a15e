// SPDX-License-Identifier: BSD-2-Clause
/*
 * One client of a gRPC server, and its calls. Every stage of a call has a limit in bytes or time,
 * except the handler's own work. A connection with no calls is soon closed.
 */
#pragma once

#include "remote/grpc.h"

#define GRPC_MAX_REQUEST_BYTES (64 << 10)
#define GRPC_MAX_STREAMS 8

struct event_base;
struct grpc_connection;
struct grpc_call;

struct grpc_request {
    const char *method;
    struct cursor message;
    uint64_t deadline_ns; /* UINT64_MAX for none */
};

/* Must answer the call at once, or call grpc_call_defer and answer later. Borrows the request. */
typedef void grpc_handler(void *context, struct grpc_call *call,
                          const struct grpc_request *request);

struct grpc_connection_settings {
    grpc_handler *on_call;
    void *call_context;
    /* This callback must destroy the connection. */
    void (*on_end)(void *context, struct grpc_connection *connection);
    void *end_context;
};

/* Takes ownership of the socket, which must not block. */
struct grpc_connection *grpc_connection_create(struct event_base *base, int fd,
                                               const struct grpc_connection_settings *settings);
void grpc_connection_destroy(struct grpc_connection *connection);

bool grpc_connection_has_deferred_call(const struct grpc_connection *connection);

/* Refuses new calls, and ends the connection when the current calls have ended. */
void grpc_connection_shut_down(struct grpc_connection *connection);

/*
 * Lets the handler answer later. `on_close` is called once: when the answer has been sent, the
 * client has cancelled or gone, or the deadline has passed. The call is invalid from then on.
 * `on_close` is never called from within a grpc_call_ function.
 */
void grpc_call_defer(struct grpc_call *call, void (*on_close)(void *context), void *context);

/* The client's address, without its port. */
const char *grpc_call_peer(const struct grpc_call *call);

/* The connection's socket, borrowed. */
int grpc_call_socket(const struct grpc_call *call);

/*
 * These answer a call, and only the first answer counts. grpc_call_reply takes ownership of
 * `message_fd`, a file that holds the message, or -1 for an empty message.
 */
void grpc_call_reply(struct grpc_call *call, int message_fd);
void grpc_call_fail(struct grpc_call *call, enum grpc_status status, const char *message);
