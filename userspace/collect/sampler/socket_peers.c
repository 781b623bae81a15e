// SPDX-License-Identifier: BSD-2-Clause
/* Network sockets are looked up in /proc/PID/net, and Unix sockets through sock_diag. */
#include "collect/sampler/socket_peers.h"

#include <arpa/inet.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <linux/unix_diag.h>
#include <sys/socket.h>
#include <sys/xattr.h>

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/vector.h"

#define INODE_COLUMN 9
#define OWN_COLUMN 1
#define PEER_COLUMN 2
#define MAX_SENDS_IN_A_ROW 16 /* after this many, the socket is taken to carry requests */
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

/*
 * An address is one or four 32-bit words, each printed in hexadecimal as the host reads it. Returns
 * its family, or 0 if it is malformed.
 */
static uint8_t parse_endpoint(const char *text, uint32_t address[4], uint16_t *port)
{
    size_t digits = strcspn(text, ": ");
    char word[WORD_DIGITS + 1] = "";

    if (text[digits] != ':' || (digits != WORD_DIGITS && digits != (size_t)4 * WORD_DIGITS))
        return 0;
    for (size_t i = 0; i < digits / WORD_DIGITS; i++) {
        memcpy(word, text + i * WORD_DIGITS, WORD_DIGITS);
        address[i] = (uint32_t)strtoul(word, NULL, 16);
    }
    *port = htons((uint16_t)strtoul(text + digits + 1, NULL, 16));
    return digits == WORD_DIGITS ? AF_INET : AF_INET6;
}

/* If this line of /proc/net/tcp or the like describes the socket, fills it in and returns true. */
static bool parse_socket_line(const char *line, struct socket_end *socket)
{
    struct inet_diag_sockid id = {.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
    char host[INET6_ADDRSTRLEN];

    if (strtoull(column_of(line, INODE_COLUMN), NULL, 10) != socket->inode)
        return false;
    uint8_t family = parse_endpoint(column_of(line, PEER_COLUMN), id.idiag_dst, &id.idiag_dport);
    bool is_mapped = family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(id.idiag_dst);
    bool is_ipv4 = family == AF_INET || is_mapped;

    if (!family || !parse_endpoint(column_of(line, OWN_COLUMN), id.idiag_src, &id.idiag_sport))
        return false;
    inet_ntop(is_ipv4 ? AF_INET : AF_INET6, &id.idiag_dst[is_mapped ? 3 : 0], host, sizeof(host));
    snprintf(socket->name, sizeof(socket->name), is_ipv4 ? "%s:%u" : "[%s]:%u", host,
             ntohs(id.idiag_dport));
    socket->kind = id.idiag_dport ? SOCKET_NETWORK : SOCKET_NO_PEER;
    socket->family = family;
    socket->id = id;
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

/* Returns the size of the reply, or -1 if the kernel has no answer. */
static ssize_t query_sock_diag(int netlink_fd, const struct nlmsghdr *request, size_t reply_bytes,
                               void *reply)
{
    if (send(netlink_fd, request, request->nlmsg_len, 0) < 0)
        return -1;
    ssize_t size = recv(netlink_fd, reply, reply_bytes, MSG_DONTWAIT);
    const struct nlmsghdr *header = reply;

    return size >= (ssize_t)sizeof(*header) && header->nlmsg_type == SOCK_DIAG_BY_FAMILY ? size
                                                                                         : -1;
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
    ssize_t size = query_sock_diag(netlink_fd, &request.header, sizeof(reply), &reply);

    size -= (ssize_t)offsetof(__typeof__(reply), attributes);
    if (size < 0)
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

/* Returns the bytes that the peer has acknowledged, plus 1; or 0 if the kernel does not say. */
static uint64_t query_sent_bytes(const struct socket_end *own)
{
    AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {
        .header = {.nlmsg_len = sizeof(request),
                   .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                   .nlmsg_flags = NLM_F_REQUEST},
        .body = {.sdiag_family = own->family,
                 .sdiag_protocol = IPPROTO_TCP,
                 .idiag_ext = 1 << (INET_DIAG_INFO - 1),
                 .id = own->id},
    };
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
        struct rtattr attributes[256];
    } reply;
    ssize_t size = query_sock_diag(fd, &request.header, sizeof(reply), &reply);
    struct tcp_info info = {0};

    size -= (ssize_t)offsetof(__typeof__(reply), attributes);
    if (size < 0 || reply.body.idiag_inode != own->inode)
        return 0;
    for (struct rtattr *each = reply.attributes; RTA_OK(each, size); each = RTA_NEXT(each, size)) {
        if (each->rta_type == INET_DIAG_INFO) {
            memcpy(&info, RTA_DATA(each), min_u64(RTA_PAYLOAD(each), sizeof(info)));
            return info.tcpi_bytes_acked + 1;
        }
    }
    return 0;
}

bool socket_has_sent(struct socket_end *socket)
{
    uint64_t before = socket->sent_bytes;

    if (socket->kind != SOCKET_NETWORK || socket->sends_in_a_row >= MAX_SENDS_IN_A_ROW)
        return true;
    socket->sent_bytes = query_sent_bytes(socket);
    bool has_sent = !before || socket->sent_bytes != before;

    socket->sends_in_a_row = has_sent ? socket->sends_in_a_row + 1 : 0;
    return has_sent;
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

struct socket_end *socket_peers_find(struct socket_peers *peers, uint32_t pid, uint32_t fd,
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
