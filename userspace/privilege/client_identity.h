// SPDX-License-Identifier: BSD-2-Clause
/*
 * Whom a collector serves, and the limits that it puts on itself before it reads anything of a
 * job's. What it may no longer do itself, it asks of the broker; see broker.h.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "privilege/privilege.h"

enum client_trust {
    CLIENT_TRUSTED,   /* root, or the user that we run as */
    CLIENT_SUDOER,    /* they ran us through sudo, so they could be root if they chose */
    CLIENT_UNTRUSTED, /* they called the daemon, as anybody may */
};

/* Notes who is at the other end of the socket. Like a process's ids, that holds for all of it. */
MUST_CHECK struct error *client_identity_set(int control_fd, enum client_trust trust);

/* The client, unless that is an equal; else NULL. */
const struct identity *client_identity(void);

/* The client's id if it is a stranger; else 0. */
uid_t untrusted_client_uid(void);

/* Gives up every privilege, for good. Call it before there is a second thread. */
MUST_CHECK struct error *collector_drop_privileges(int control_fd, bool is_from_daemon);

/* Ends this process a while after the socket's peer has gone, whatever it is waiting for. */
MUST_CHECK struct error *exit_after_hangup(int socket_fd);
