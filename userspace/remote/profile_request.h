// SPDX-License-Identifier: BSD-2-Clause
/* What a call of the Profile method asks for. The paths and host names in the call are ignored. */
#pragma once

#include "base/clock.h"
#include "remote/grpc_connection.h"
#include "remote/request_socket.h"

#define PROFILE_METHOD "/tensorflow.ProfilerService/Profile"
#define TERMINATE_METHOD "/tensorflow.ProfilerService/Terminate"
#define XSPACE_TOOL "xplane.pb"
#define CAPTURE_TOOL "stallplane"
#define MAX_DELAY_NS (600 * SECOND)

enum reply_form {
    REPLY_AS_TOOL,   /* as tool_data, which XProf's and TensorFlow's clients save as a file */
    REPLY_AS_XSPACE, /* for emit_xspace */
    REPLY_AS_CAPTURE /* for stallplane's client, which also shows a failed call's message */
};

struct profile_request {
    struct capture_request capture;
    uint64_t delay_ns;
    enum reply_form form;
    char session[128]; /* the start of the session id, by which Terminate finds the capture */
};

/* Returns false if the message is malformed. */
bool profile_request_parse(struct cursor message, struct profile_request *request);

/* Returns an error if the request cannot be met by the deadline or within the limits. */
MUST_CHECK struct error *profile_request_check(const struct profile_request *request,
                                               const struct remote_limits *limits,
                                               uint64_t deadline_ns);
