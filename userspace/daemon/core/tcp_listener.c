// SPDX-License-Identifier: BSD-2-Clause
/* Parses an address, and listens on it. */
#include "daemon/core/tcp_listener.h"

#include <errno.h>
#include <event2/util.h>
#include <string.h>
#include <sys/socket.h>

#include "base/memory.h"

static struct error *parse_address(const char *text, struct sockaddr_storage *address, int *size)
{
    const char *colon = strrchr(text, ':'), *port = colon ? colon + 1 : text;
    bool implies_loopback = !colon || colon == text || strncmp(text, "localhost:", 10) == 0;
    AUTO_FREE char *with_host =
        implies_loopback ? format_string("127.0.0.1:%s", port) : copy_string(text);
    size_t digits = strspn(port, "0123456789");
    /* An IPv6 address needs brackets, or its last group would be taken for the port. */
    bool is_unambiguous = !colon || colon == strchr(text, ':') || colon[-1] == ']';
    bool has_port = digits && digits <= 5 && !port[digits] && is_unambiguous;

    *size = sizeof(*address);
    if (!has_port || evutil_parse_sockaddr_port(with_host, (struct sockaddr *)address, size) < 0)
        return error_new("\"%s\" is not an address (give a port, 0.0.0.0:PORT or [::1]:PORT)",
                         text);
    return NULL;
}

struct error *tcp_listener_check_address(const char *address)
{
    return parse_address(address, &(struct sockaddr_storage){0}, &(int){0});
}

struct error *tcp_listener_open(const char *text, int *out)
{
    struct sockaddr_storage address = {0};
    int size;
    struct error *error = parse_address(text, &address, &size);

    if (error)
        return error;
    int fd = socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || evutil_make_listen_socket_reuseable(fd) < 0 ||
        bind(fd, (struct sockaddr *)&address, (socklen_t)size) < 0 || listen(fd, SOMAXCONN) < 0) {
        error = error_system(errno, "cannot listen on %s", text);
        close_indirect(&fd);
        return error_remedy(error, "choose another address or port");
    }
    *out = fd;
    return NULL;
}
