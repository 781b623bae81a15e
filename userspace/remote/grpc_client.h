// SPDX-License-Identifier: BSD-2-Clause
/* Makes one gRPC call, and blocks until it ends. Several threads may each make a call at once. */
#pragma once

#include "base/vector.h"
#include "remote/grpc.h"

struct grpc_client_request {
    const char *address; /* HOST:PORT or [ADDRESS]:PORT */
    const char *method;
    struct cursor message;
    uint64_t deadline_ns;
};

/* Zero it before the call, and deinit it even if the call fails. */
struct grpc_client_reply {
    enum grpc_status status;
    struct cursor message; /* points into `body` */
    VECTOR(uint8_t) body;
};
void grpc_client_reply_deinit(struct grpc_client_reply *reply);

/* Connects and makes the call. Returns an error unless the reply's status is GRPC_OK. */
MUST_CHECK struct error *grpc_client_call(const struct grpc_client_request *request,
                                          struct grpc_client_reply *reply);

/* Makes the call on a borrowed socket, which must be connected and non-blocking. */
MUST_CHECK struct error *grpc_client_call_on(int fd, const struct grpc_client_request *request,
                                             struct grpc_client_reply *reply);
