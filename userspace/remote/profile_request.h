// SPDX-License-Identifier: BSD-2-Clause
/* What a call of the Profile method asks for. The paths and host names in the call are ignored. */
#pragma once

#include "base/clock.h"
#include "remote/grpc_connection.h"
#include "remote/request_socket.h"

#define PROFILE_METHOD "/tensorflow.ProfilerService/Profile"
#define TERMINATE_METHOD "/tensorflow.ProfilerService/Terminate"
/* A "tool" is the name of a file in a response's tool_data. A request may ask for one by name. */
#define XSPACE_TOOL "xplane.pb"
#define CAPTURE_TOOL "stallplane"
#define MAX_DELAY_NS (600 * SECOND)

enum reply_form {
    REPLY_AS_TOOL,   /* as tool_data, which XProf's and TensorFlow's clients save as a file */
    REPLY_AS_XSPACE, /* in the field `xspace`, for a request that sets emit_xspace */
    REPLY_AS_CAPTURE /* for stallplane's client, which also shows a failed call's message */
};

struct profile_request {
    struct capture_request capture;
    uint64_t delay_ns; /* the wait before the recording begins */
    enum reply_form form;
    char session[128]; /* the session id, truncated; a Terminate call names the capture by it */
};

/* Returns false if the message is malformed. */
bool profile_request_parse(struct cursor message, struct profile_request *request);

/* Returns an error if the request cannot be met by the deadline or within the limits. */
MUST_CHECK struct error *profile_request_check(const struct profile_request *request,
                                               const struct remote_limits *limits,
                                               uint64_t deadline_ns);
