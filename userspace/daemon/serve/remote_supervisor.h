// SPDX-License-Identifier: BSD-2-Clause
/* Runs the gRPC server that TensorBoard's Capture Profile button calls, and records for it. */
#pragma once

#include "daemon/core/children.h"
#include "daemon/core/settings.h"

struct remote_supervisor;

/* Listens, and serves from a child that runs as `user`. Copies `settings` and `user`. */
MUST_CHECK struct error *remote_supervisor_create(struct event_base *base,
                                                  struct children *children,
                                                  const struct remote_settings *settings,
                                                  const char *user,
                                                  struct remote_supervisor **remote);
void remote_supervisor_destroy(struct remote_supervisor *remote);

/* The child: `stallplane REMOTE_COMMAND USER DURATION_NS BYTES CAPTURES GROUP`. */
#define REMOTE_COMMAND "serve-grpc"
int remote_server_command(int argc, char **argv);
