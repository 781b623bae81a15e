// SPDX-License-Identifier: BSD-2-Clause
/* Starts a collector with the most privilege available, and exchanges messages with it. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "formats/collector_protocol.h"

struct collector_client {
    int control_fd; /* becomes readable when the collector ends early */
    pid_t child;    /* 0 if the collector is not our child */
    bool is_from_daemon;
    bool adopts_orphans; /* this process is the sampler's proxy, and must reap the job's orphans */
    uint32_t job_signal; /* set this before stopping; see struct collector_stop */
    /* Why the daemon gave no collector. NULL if it gave one, is absent or was not asked. */
    struct error *daemon_refusal;
};

/* The ways in which a collector may be started. */
struct collector_choice {
    const char *socket; /* the daemon's socket; NULL for the default */
    bool may_use_daemon;
    bool may_use_sudo;
    bool is_verbose;
};

/*
 * Forks the collector if this process has the privileges. Otherwise tries the daemon, then sudo,
 * and finally forks an unprivileged collector. Call this before opening anything that the collector
 * should not inherit.
 */
MUST_CHECK struct error *collector_client_init(struct collector_client *client,
                                               const struct collector_choice *choice);

/* Waits up to a few seconds for the collector to unload its probes. */
void collector_client_deinit(struct collector_client *client);

/* `capture_path` is used in error messages. */
MUST_CHECK struct error *collector_client_start(struct collector_client *client,
                                                const struct collector_request *request,
                                                int capture_fd, int listener_fd,
                                                const char *capture_path,
                                                struct collector_reply *reply);
MUST_CHECK struct error *collector_client_stop(struct collector_client *client, bool job_ended,
                                               const char *capture_path,
                                               struct collector_reply *reply);

/* Runs under sudo: connects to the client's socket, and runs a collector in the background. */
MUST_CHECK struct error *collector_connect_and_run(const char *socket_name, bool is_verbose);
