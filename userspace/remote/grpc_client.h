// SPDX-License-Identifier: BSD-2-Clause
/* Makes one gRPC call, and blocks until it is over. Threads may make one each. */
#pragma once

#include "base/vector.h"
#include "remote/grpc.h"

struct grpc_client_request {
    const char *address; /* HOST:PORT or [ADDRESS]:PORT */
    const char *method;
    struct cursor message;
    uint64_t deadline_ns;
};

/* Start from a zeroed one, and deinit it even if the call fails. */
struct grpc_client_reply {
    enum grpc_status status;
    struct cursor message; /* within the body */
    VECTOR(uint8_t) body;
};
void grpc_client_reply_deinit(struct grpc_client_reply *answer);

/* There is an error unless the status is GRPC_OK. */
MUST_CHECK struct error *grpc_client_call(const struct grpc_client_request *question,
                                          struct grpc_client_reply *answer);

/* The same on a borrowed socket that is connected, and does not block. */
MUST_CHECK struct error *grpc_client_call_on(int fd, const struct grpc_client_request *question,
                                             struct grpc_client_reply *answer);
