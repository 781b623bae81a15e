// SPDX-License-Identifier: BSD-2-Clause
/*
 * The protocol of the daemon's SOCK_SEQPACKET control socket. The kernel identifies the client, so
 * no message names a user. A connection carries one request and one reply.
 *
 *   CONTROL_CHECK      asks whether the daemon would grant a collector
 *   CONTROL_COLLECTOR  asks for a collector, which takes over the daemon's end of the connection;
 *                      see collector_protocol.h
 *   CONTROL_SNAPSHOT   passes an empty file, to which the daemon writes a capture before replying
 *
 * The client and the daemon may be from different versions of stallplane, so a request always
 * begins with its protocol version, and the reply's layout never changes.
 */
#pragma once

#include <stdint.h>

#define DEFAULT_SOCKET_PATH "/run/stallplane/daemon.sock"
#define SOCKET_ENVIRONMENT "STALLPLANE_SOCKET"

/* Also raise this version when the messages in collector_protocol.h change. */
#define CONTROL_PROTOCOL 3

enum control_verb {
    CONTROL_CHECK = 1,
    CONTROL_COLLECTOR,
    CONTROL_SNAPSHOT,
};

struct control_request {
    uint32_t protocol;
    uint32_t verb;
    uint64_t last_ns; /* a duration: how much recent history a snapshot covers; 0 for all */
};
_Static_assert(sizeof(struct control_request) == 16, "shared layout");

struct control_reply {
    char refusal[512]; /* why the request was refused; empty on success */
};
