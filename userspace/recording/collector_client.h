// SPDX-License-Identifier: BSD-2-Clause
/* Gets a collector with the most privilege to be had, and talks to it. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "formats/collector_protocol.h"

struct collector_client {
    int control_fd; /* becomes readable when the collector ends early */
    pid_t child;    /* 0 if the collector is not our child */
    bool is_from_daemon;
    struct error *daemon_refusal; /* NULL if there is no daemon, or it was not asked */
};

struct collector_choice {
    const char *socket; /* NULL for the usual one */
    bool may_use_daemon;
    bool may_use_sudo;
    bool is_verbose;
};

/*
 * Forks the collector if we have the privileges, else gets it from the daemon, else through sudo.
 * Failing those, forks one without them. Call it before anything is open that it should not hold.
 */
MUST_CHECK struct error *collector_client_init(struct collector_client *client,
                                               const struct collector_choice *choice);

/* Waits until the collector has taken its probes away. */
void collector_client_deinit(struct collector_client *client);

/* `capture_path` is for messages. */
MUST_CHECK struct error *collector_client_start(struct collector_client *client,
                                                const struct collector_request *request,
                                                int capture_fd, int listener_fd,
                                                const char *capture_path,
                                                struct collector_reply *reply);
MUST_CHECK struct error *collector_client_stop(struct collector_client *client, bool job_ended,
                                               const char *capture_path,
                                               struct collector_reply *reply);

/* What sudo runs: connects to the client's socket, and carries on in the background. */
MUST_CHECK struct error *collector_start_for(const char *socket_name, bool is_verbose);
