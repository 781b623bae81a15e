// SPDX-License-Identifier: BSD-2-Clause
/* The caller is the user who owns the socket at the other end, according to /proc/net. */
#include "daemon/serve/caller_check.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

#include "base/files.h"
#include "base/units.h"
#include "daemon/core/groups.h"

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* Maps an IPv4 address into IPv6, as an IPv6 socket sees an IPv4 peer. */
static struct sockaddr_in6 as_v6(const union address *address)
{
    struct sockaddr_in6 mapped = {.sin6_port = address->v4.sin_port};

    if (address->any.sa_family == AF_INET6)
        return address->v6;
    mapped.sin6_addr.s6_addr32[2] = htonl(0xffff);
    mapped.sin6_addr.s6_addr32[3] = address->v4.sin_addr.s_addr;
    return mapped;
}

static bool socket_is_on_loopback(int fd)
{
    union address address = {0};

    getsockname(fd, &address.any, &(socklen_t){sizeof(address)});
    struct in6_addr host = as_v6(&address).sin6_addr;

    return IN6_IS_ADDR_LOOPBACK(&host) ||
           (IN6_IS_ADDR_V4MAPPED(&host) && host.s6_addr[12] == IN_LOOPBACKNET);
}

/* Returns the address as /proc/net/tcp or tcp6 writes it, in a new string. */
static char *format_address(const union address *address, bool is_v6)
{
    struct sockaddr_in6 whole = as_v6(address);
    const uint32_t *words = whole.sin6_addr.s6_addr32;
    unsigned port = ntohs(whole.sin6_port);

    if (is_v6)
        return format_string("%08X%08X%08X%08X:%04X", words[0], words[1], words[2], words[3], port);
    return format_string("%08X:%04X", words[3], port);
}

/* Finds the owner of the peer's end of the connection, in /proc/net/tcp or tcp6. */
static bool find_socket_owner(const union address *theirs, const union address *ours, bool is_v6,
                              uid_t *user)
{
    AUTO_FCLOSE FILE *table = fopen(is_v6 ? "/proc/net/tcp6" : "/proc/net/tcp", "re");
    AUTO_FREE char *local = format_address(theirs, is_v6), *remote = format_address(ours, is_v6);
    /* Match only established sockets: after a close, the kernel shows a socket as root's. */
    AUTO_FREE char *wanted = format_string(": %s %s %02X ", local, remote, TCP_ESTABLISHED);

    for (char line[256]; table && fgets(line, sizeof(line), table);) {
        const char *found = strstr(line, wanted);
        char digits[16];
        uint64_t number;

        if (found && sscanf(found + strlen(wanted), "%*s %*s %*s %15s", digits) == 1 &&
            parse_unsigned(digits, &number)) {
            *user = (uid_t)number;
            return true;
        }
    }
    return false;
}

/*
 * Finds the user who owns the peer's socket. Returns false unless that socket is still connected,
 * and is in this network namespace.
 */
static bool find_local_caller(int fd, uid_t *user)
{
    union address ours = {0}, theirs = {0};

    if (getsockname(fd, &ours.any, &(socklen_t){sizeof(ours)}) < 0 ||
        getpeername(fd, &theirs.any, &(socklen_t){sizeof(theirs)}) < 0)
        return false;
    struct in6_addr host = as_v6(&theirs).sin6_addr;

    return (IN6_IS_ADDR_V4MAPPED(&host) && find_socket_owner(&theirs, &ours, false, user)) ||
           find_socket_owner(&theirs, &ours, true, user);
}

static struct error *check_caller(void *context, int socket_fd)
{
    const struct allowed_callers *allowed = context;
    uid_t user;

    if (!find_local_caller(socket_fd, &user))
        return error_new("the server cannot tell which user is calling (call from its own host, or "
                         "through a tunnel that ends there)");
    if (user == 0 || user == allowed->owner || group_has_user(allowed->group, user))
        return NULL;
    return error_new("user %u may not make a capture (%s)", user, allowed->remedy);
}

void restrict_callers(int listener_fd, struct allowed_callers *allowed,
                      struct remote_limits *limits)
{
    if (!socket_is_on_loopback(listener_fd) || strcmp(allowed->group, EVERYONE) == 0)
        return;
    limits->check_caller = check_caller;
    limits->check_context = allowed;
}
