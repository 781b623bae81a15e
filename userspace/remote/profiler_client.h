// SPDX-License-Identifier: BSD-2-Clause
/* Asks several profiler servers (stallplane's, TensorFlow's or JAX's) for a capture at once. */
#pragma once

#include "remote/request_socket.h"

struct trace_settings {
    const char *session; /* an absolute path: LOGDIR/plugins/profile/SESSION, which exists */
    struct capture_request capture;
    uint64_t delay_ns;
    uint64_t attempts;
};

struct traced_server {
    const char *address;
    struct error *error; /* the caller must destroy it */
    bool is_busy;        /* the error is that another profiler is running there */
    bool gave_capture;   /* false if the server gave an XSpace or an error */
};

/* Writes ADDRESS.stallplane or ADDRESS.xplane.pb into the session for each server that answers. */
void profiler_client_trace(const struct trace_settings *settings, struct traced_server *servers,
                           size_t count);
