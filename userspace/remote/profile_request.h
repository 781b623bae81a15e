// SPDX-License-Identifier: BSD-2-Clause
/* What a call of Profile asks for. Of the paths and names in it, none is kept. */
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
    REPLY_AS_TOOL,   /* which XProf's and TensorFlow's clients save as a file */
    REPLY_AS_XSPACE, /* for emit_xspace */
    REPLY_AS_CAPTURE /* for our client, which also shows a failed call's message */
};

struct profile_request {
    struct capture_request capture;
    uint64_t delay_ns;
    enum reply_form form;
    char session[128]; /* its beginning, for Terminate */
};

/* False if the message is garbled. */
bool profile_request_parse(struct cursor message, struct profile_request *request);

/* Why it cannot be served by the deadline or within the limits, or NULL. */
MUST_CHECK struct error *profile_request_check(const struct profile_request *request,
                                               const struct remote_limits *limits,
                                               uint64_t deadline_ns);
