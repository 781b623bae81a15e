// SPDX-License-Identifier: BSD-2-Clause
/* Accepts gRPC connections, up to a limit. A server with no connections has no timer running. */
#pragma once

#include "remote/grpc_connection.h"

#define GRPC_MAX_CONNECTIONS 32

struct grpc_server;

/* Takes ownership of the listening socket. */
struct grpc_server *grpc_server_create(struct event_base *base, int listener_fd,
                                       grpc_handler *on_call, void *context);
void grpc_server_destroy(struct grpc_server *server);

/* Stops listening, and ends the event loop when the calls under way have been answered. */
void grpc_server_shut_down(struct grpc_server *server);
