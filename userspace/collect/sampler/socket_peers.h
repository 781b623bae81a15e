// SPDX-License-Identifier: BSD-2-Clause
/* Finds what is at the other end of a socket that a process has open. */
#pragma once

#include <linux/inet_diag.h>

#include "collect/sampler/time_budget.h"

#define PEER_NAME_BYTES 128
#define CACHED_SOCKETS 256

enum socket_kind {
    SOCKET_UNKNOWN, /* the budget did not allow the lookup */
    SOCKET_NO_PEER, /* listening, unconnected, or of another family */
    SOCKET_NETWORK, /* `name` is an address and a port */
    SOCKET_SERVER,  /* a Unix socket, connected to the server that listens at `name` */
    SOCKET_CHANNEL, /* any other Unix socket */
};

struct socket_end {
    uint64_t inode;
    enum socket_kind kind;
    uint64_t peer_inode; /* for one of a socket pair; otherwise 0 */
    char name[PEER_NAME_BYTES];
    uint8_t family; /* this and the rest are for SOCKET_NETWORK */
    struct inet_diag_sockid id;
    uint64_t sent_bytes; /* at the last socket_has_sent, plus 1 */
    uint32_t sends_in_a_row;
};

/* Zero this to initialise it. */
struct socket_peers {
    struct time_budget budget;
    struct socket_end cache[CACHED_SOCKETS];
};

/* The socket is the process's descriptor `fd`. The result is valid until the next call. */
struct socket_end *socket_peers_find(struct socket_peers *peers, uint32_t pid, uint32_t fd,
                                     uint64_t inode);

/* Whether a TCP socket has sent data since the last call for it. True if that is not known. */
bool socket_has_sent(struct socket_end *socket);

/*
 * For a kernel that does not show which descriptor a thread waits on. If all the TCP sockets among
 * these inodes have one peer, returns its name as a new string. Otherwise returns NULL.
 */
char *only_tcp_peer(uint32_t pid, const uint64_t *sorted_inodes, size_t count);
