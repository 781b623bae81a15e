// SPDX-License-Identifier: BSD-2-Clause
/* Asks several profiler servers (stallplane's, TensorFlow's or JAX's) to capture, in parallel. */
#pragma once

#include "remote/request_socket.h"

struct trace_settings {
    const char *session; /* the absolute path of an existing LOGDIR/plugins/profile/SESSION */
    struct capture_request capture;
    uint64_t delay_ns; /* the wait before the captures begin */
    uint64_t attempts; /* the most calls to make to each server */
};

struct traced_server {
    const char *address;
    struct error *error; /* the caller must destroy it */
    bool is_busy;        /* the call failed because another capture or profiler is running there */
    bool gave_capture;   /* false if the server gave an XSpace or an error */
};

/* Writes ADDRESS.stallplane or ADDRESS.xplane.pb into the session for each server that answers. */
void profiler_client_trace(const struct trace_settings *settings, struct traced_server *servers,
                           size_t count);
