// SPDX-License-Identifier: BSD-2-Clause
/* tensorflow.ProfilerService, which XProf's and TensorBoard's Capture Profile button calls. */
#pragma once

#include "remote/request_socket.h"

/*
 * Takes the listening socket, and gets its recordings through the channel. At SIGTERM it stops
 * listening, gives the captures under way a few seconds to be sent, and returns.
 */
MUST_CHECK struct error *profiler_service_run(int listener_fd, int channel_fd,
                                              const struct remote_limits *limits);
