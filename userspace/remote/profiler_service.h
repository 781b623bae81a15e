// SPDX-License-Identifier: BSD-2-Clause
/* tensorflow.ProfilerService, which XProf's and TensorBoard's Capture Profile button calls. */
#pragma once

#include "remote/request_socket.h"

/*
 * Serves calls on the listening socket, which it closes. Gets recordings from the supervisor
 * through `channel_fd`; see request_socket.h. At SIGTERM it stops listening, gives the captures
 * under way a few seconds to be sent, and returns.
 */
MUST_CHECK struct error *profiler_service_run(int listener_fd, int channel_fd,
                                              const struct remote_limits *limits);
