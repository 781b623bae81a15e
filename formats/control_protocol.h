// SPDX-License-Identifier: BSD-2-Clause
/*
 * The daemon's control socket, a SOCK_SEQPACKET one that anybody may connect to. The kernel says
 * who has, so no message names a user. A connection carries one request and one reply.
 *
 *   CONTROL_CHECK      would a collector be granted?
 *   CONTROL_COLLECTOR  once it is, a collector has the daemon's end; see collector_protocol.h
 *   CONTROL_SNAPSHOT   sent with an empty file, which holds a capture by the time of the reply
 *
 * The two ends may be of different releases. So a request always begins with its protocol, and the
 * reply's layout never changes.
 */
#pragma once

#include <stdint.h>

#define DEFAULT_SOCKET_PATH "/run/stallplane/daemon.sock"
#define SOCKET_ENVIRONMENT "STALLPLANE_SOCKET"

/* Raise it also when the collector's messages change. */
#define CONTROL_PROTOCOL 2

enum control_verb {
    CONTROL_CHECK = 1,
    CONTROL_COLLECTOR,
    CONTROL_SNAPSHOT,
};

struct control_request {
    uint32_t protocol;
    uint32_t verb;
    uint64_t last_ns; /* of a snapshot; 0 for all the history */
};
_Static_assert(sizeof(struct control_request) == 16, "shared layout");

struct control_reply {
    char refusal[512]; /* for the user; empty for success */
};
