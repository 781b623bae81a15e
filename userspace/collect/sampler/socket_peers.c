// SPDX-License-Identifier: BSD-2-Clause
/* Network sockets are looked up in /proc/PID/net, and Unix sockets through sock_diag. */
#include "collect/sampler/socket_peers.h"

#include <arpa/inet.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <sys/socket.h>
#include <sys/xattr.h>

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/vector.h"

#define INODE_COLUMN 9
#define PEER_COLUMN 2
#define WORD_DIGITS 8

static const char *column_of(const char *line, int column)
{
    line += strspn(line, " ");
    while (column--) {
        line += strcspn(line, " ");
        line += strspn(line, " ");
    }
    return line;
}

/* An address is one or four 32-bit words, each printed in hexadecimal as the host reads it. */
bool parse_socket_line(const char *line, struct socket_end *socket)
{
    const char *peer = column_of(line, PEER_COLUMN);
    size_t digits = strcspn(peer, ": ");
    char host[INET6_ADDRSTRLEN], word[WORD_DIGITS + 1] = "";
    struct in6_addr address = {0};

    if (strtoull(column_of(line, INODE_COLUMN), NULL, 10) != socket->inode || peer[digits] != ':' ||
        (digits != WORD_DIGITS && digits != (size_t)4 * WORD_DIGITS))
        return false;
    for (size_t i = 0; i < digits / WORD_DIGITS; i++) {
        memcpy(word, peer + i * WORD_DIGITS, WORD_DIGITS);
        address.s6_addr32[i] = (uint32_t)strtoul(word, NULL, 16);
    }
    unsigned long port = strtoul(peer + digits + 1, NULL, 16);
    bool is_mapped = digits > WORD_DIGITS && IN6_IS_ADDR_V4MAPPED(&address);
    bool is_ipv4 = digits == WORD_DIGITS || is_mapped;

    inet_ntop(is_ipv4 ? AF_INET : AF_INET6, &address.s6_addr32[is_mapped ? 3 : 0], host,
              sizeof(host));
    snprintf(socket->name, sizeof(socket->name), is_ipv4 ? "%s:%lu" : "[%s]:%lu", host, port);
    socket->kind = port ? SOCKET_NETWORK : SOCKET_NO_PEER;
    return true;
}

/* Leaves the kind unknown if the socket has been closed meanwhile. */
static void find_network_peer(uint32_t pid, const char *protocol, struct socket_end *socket)
{
    AUTO_FREE char *path = format_string("/proc/%u/net/%s%s", pid, *protocol == 'T' ? "tcp" : "udp",
                                         ends_with(protocol, "v6") ? "6" : "");
    AUTO_FCLOSE FILE *table = fopen(path, "re");

    for (char line[512]; table && fgets(line, sizeof(line), table);)
        if (parse_socket_line(line, socket))
            return;
}

char *only_tcp_peer(uint32_t pid, const uint64_t *sorted_inodes, size_t count)
{
    AUTO_FREE char *peer = NULL;

    for (int is_ipv6 = 0; count && is_ipv6 <= 1; is_ipv6++) {
        AUTO_FREE char *path = format_string("/proc/%u/net/tcp%s", pid, is_ipv6 ? "6" : "");
        AUTO_FCLOSE FILE *table = fopen(path, "re");

        for (char line[512]; table && fgets(line, sizeof(line), table);) {
            struct socket_end socket = {.inode = strtoull(column_of(line, INODE_COLUMN), NULL, 10)};

            if (!bsearch(&socket.inode, sorted_inodes, count, sizeof(uint64_t), compare_u64) ||
                !parse_socket_line(line, &socket) || socket.kind != SOCKET_NETWORK)
                continue;
            if (peer && strcmp(peer, socket.name) != 0)
                return NULL;
            replace_string(&peer, socket.name);
        }
    }
    return take(peer);
}

/* Gets a Unix socket's peer and its own name, if it has them. An abstract name begins with @. */
static void query_unix_socket(int netlink_fd, uint64_t inode, struct socket_end *socket)
{
    struct {
        struct nlmsghdr header;
        struct unix_diag_req body;
    } request = {
        .header = {.nlmsg_len = sizeof(request),
                   .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                   .nlmsg_flags = NLM_F_REQUEST},
        .body = {.sdiag_family = AF_UNIX,
                 .udiag_ino = (uint32_t)inode,
                 .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER,
                 .udiag_cookie = {~0U, ~0U}},
    };
    struct {
        struct nlmsghdr header;
        struct unix_diag_msg body;
        struct rtattr attributes[128];
    } reply;
    ssize_t size = send(netlink_fd, &request, sizeof(request), 0) < 0
                       ? -1
                       : recv(netlink_fd, &reply, sizeof(reply), MSG_DONTWAIT);

    size -= (ssize_t)offsetof(__typeof__(reply), attributes);
    if (size < 0 || reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
        return;
    for (struct rtattr *each = reply.attributes; RTA_OK(each, size); each = RTA_NEXT(each, size)) {
        size_t length = RTA_PAYLOAD(each);

        if (each->rta_type == UNIX_DIAG_PEER && length == sizeof(uint32_t)) {
            socket->peer_inode = *(const uint32_t *)RTA_DATA(each);
        } else if (each->rta_type == UNIX_DIAG_NAME && length && length < sizeof(socket->name)) {
            memcpy(socket->name, RTA_DATA(each), length);
            socket->name[0] = (char)(socket->name[0] ?: '@');
        }
    }
}

static void find_unix_peer(struct socket_end *own)
{
    AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    struct socket_end peer = {0};

    query_unix_socket(fd, own->inode, own);
    if (own->peer_inode)
        query_unix_socket(fd, own->peer_inode, &peer);
    /* Python's multiprocessing hands batches over through servers that it names listener-X. */
    own->kind = *peer.name && !strstr(peer.name, "listener-") ? SOCKET_SERVER : SOCKET_CHANNEL;
    /* Only a socket pair lasts long enough to be found among another process's descriptors. */
    if (*own->name || *peer.name)
        own->peer_inode = 0;
    memcpy(own->name, peer.name, sizeof(own->name));
}

const struct socket_end *socket_peers_find(struct socket_peers *peers, uint32_t pid, uint32_t fd,
                                           uint64_t inode)
{
    struct socket_end *socket = &peers->cache[inode % CACHED_SOCKETS];
    char path[64], protocol[32] = "";

    if (socket->inode == inode && socket->kind != SOCKET_UNKNOWN)
        return socket;
    *socket = (struct socket_end){.inode = inode};
    snprintf(path, sizeof(path), "/proc/%u/fd/%u", pid, fd);
    if (getxattr(path, "system.sockprotoname", protocol, sizeof(protocol) - 1) < 0 ||
        starts_with(protocol, "UNIX")) {
        find_unix_peer(socket);
    } else if (!starts_with(protocol, "TCP") && !starts_with(protocol, "UDP")) {
        socket->kind = SOCKET_NO_PEER;
    } else if (budget_allows(&peers->budget, monotonic_ns())) {
        /* The kernel walks its whole table of connections, which takes milliseconds. */
        uint64_t began_ns = budget_clock_ns();

        find_network_peer(pid, protocol, socket);
        budget_charge(&peers->budget, began_ns);
    }
    return socket;
}
