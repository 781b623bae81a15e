// SPDX-License-Identifier: BSD-2-Clause
/*
 * The user for whom a collector records, and the limits that the collector puts on itself before it
 * reads any of a job's data. After that, the broker does the collector's privileged work; see
 * broker.h.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "privilege/privilege.h"

enum client_trust {
    CLIENT_TRUSTED,   /* root, or the collector's own user */
    CLIENT_SUDOER,    /* ran the collector through sudo, and so could become root */
    CLIENT_UNTRUSTED, /* called the daemon, and may be any user */
};

/* Remembers the user at the other end of the socket as this process's one client. */
MUST_CHECK struct error *client_identity_set(int control_fd, enum client_trust trust);

/* The client's identity, or NULL if the client is CLIENT_TRUSTED. */
const struct identity *client_identity(void);

/* The client's uid if the client is CLIENT_UNTRUSTED, and otherwise 0. */
uid_t untrusted_client_uid(void);

/* Gives up every privilege permanently. Call this before starting a second thread. */
MUST_CHECK struct error *collector_drop_privileges(int control_fd, bool is_from_daemon);

/* Starts a thread that ends this process a few seconds after the socket's peer has gone. */
MUST_CHECK struct error *exit_after_hangup(int socket_fd);
