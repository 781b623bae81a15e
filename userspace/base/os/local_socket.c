// SPDX-License-Identifier: BSD-2-Clause
/* Unix SOCK_SEQPACKET sockets, with descriptor passing. */
#include "base/os/local_socket.h"

#include <errno.h>
#include <stdint.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>

#define NAME_PREFIX "stallplane-"
#define NAME_DIGITS 24

union fd_space {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(MESSAGE_MAX_FDS * sizeof(int))];
};

struct error *random_hex(size_t length, char *out)
{
    if (TEMP_FAILURE_RETRY(getrandom(out, length, 0)) != (ssize_t)length)
        return error_system(errno, "cannot get random bytes");
    for (size_t i = 0; i < length; i++)
        out[i] = "0123456789abcdef"[out[i] & 0xf];
    return NULL;
}

static socklen_t make_address(const char *name, struct sockaddr_un *address)
{
    size_t length = strnlen(name, SOCKET_NAME_BYTES);

    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path + 1, name, length);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
}

struct error *socket_listen(char name[SOCKET_NAME_BYTES], int *out)
{
    struct sockaddr_un address;

    memset(name, 0, SOCKET_NAME_BYTES);
    struct error *error = random_hex(NAME_DIGITS, stpcpy(name, NAME_PREFIX));
    if (error)
        return error;
    socklen_t size = make_address(name, &address);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, SOMAXCONN) < 0)
        return error_system(errno, "cannot listen on a Unix socket");
    *out = take_fd(&fd);
    return NULL;
}

struct error *socket_connect(const char *name, int *out)
{
    struct sockaddr_un address;
    socklen_t size = make_address(name, &address);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

    if (fd < 0 || connect(fd, (struct sockaddr *)&address, size) < 0)
        return error_system(errno, "cannot connect to @%s", name);
    *out = take_fd(&fd);
    return NULL;
}

static struct error *make_path_address(const char *path, struct sockaddr_un *address)
{
    size_t length = strlen(path);

    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (!length || length >= sizeof(address->sun_path))
        return error_new("\"%s\" cannot be a socket's path, which has 1 to %zu bytes", path,
                         sizeof(address->sun_path) - 1);
    memcpy(address->sun_path, path, length);
    return NULL;
}

void socket_set_timeout(int fd, int timeout_s)
{
    struct timeval timeout = {.tv_sec = timeout_s};

    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
}

struct error *socket_connect_to_path(const char *path, int timeout_s, int *out)
{
    struct sockaddr_un address;
    struct error *error = make_path_address(path, &address);

    if (error)
        return error;
    AUTO_CLOSE int fd =
        socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | (timeout_s ? 0 : SOCK_NONBLOCK), 0);

    if (fd < 0)
        return error_system(errno, "cannot make a socket");
    socket_set_timeout(fd, timeout_s);
    if (TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof(address))) < 0)
        return error_system(errno, "cannot connect to %s", path);
    *out = take_fd(&fd);
    return NULL;
}

struct peer socket_peer(int fd)
{
    struct ucred credentials;
    socklen_t size = sizeof(credentials);

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &size) < 0)
        return (struct peer){.pid = -1, .uid = (uid_t)-1, .gid = (gid_t)-1};
    return (struct peer){.pid = credentials.pid, .uid = credentials.uid, .gid = credentials.gid};
}

pid_t socket_spawner(int fd)
{
    pid_t peer = socket_peer(fd).pid;

    /* Older versions of gVisor give this process as the peer of every socket. */
    return peer == getpid() ? getppid() : peer;
}

/*
 * Only an accepted socket has a local name, which it inherits from the listener. Returns true on
 * error.
 */
bool socket_was_accepted(int fd)
{
    struct sockaddr_un address;
    socklen_t size = sizeof(address);

    return getsockname(fd, (struct sockaddr *)&address, &size) < 0 || size > sizeof(sa_family_t);
}

bool socket_send(int fd, const void *message, size_t size, const int *fds, size_t fd_count)
{
    union fd_space space = {.bytes = {0}};
    struct msghdr packet = {
        .msg_iov = &(struct iovec){.iov_base = (void *)message, .iov_len = size},
        .msg_iovlen = 1,
    };

    if (fd_count) {
        packet.msg_control = &space;
        packet.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
        space.header.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
        space.header.cmsg_level = SOL_SOCKET;
        space.header.cmsg_type = SCM_RIGHTS;
        memcpy(space.bytes + CMSG_LEN(0), fds, fd_count * sizeof(int));
    }
    return TEMP_FAILURE_RETRY(sendmsg(fd, &packet, MSG_NOSIGNAL)) == (ssize_t)size;
}

static bool receive(int fd, void *message, size_t size, int *fds, size_t min_fds, size_t max_fds)
{
    union fd_space space = {.bytes = {0}};
    struct msghdr packet = {
        .msg_iov = &(struct iovec){.iov_base = message, .iov_len = size},
        .msg_iovlen = 1,
        .msg_control = &space,
        .msg_controllen = sizeof(space),
    };
    ssize_t received = TEMP_FAILURE_RETRY(recvmsg(fd, &packet, MSG_CMSG_CLOEXEC));
    int passed[MESSAGE_MAX_FDS];
    size_t passed_count = 0;

    if (received < 0)
        return false;
    if (packet.msg_controllen && space.header.cmsg_type == SCM_RIGHTS) {
        passed_count = (space.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(passed, space.bytes + CMSG_LEN(0), passed_count * sizeof(int));
    }
    bool is_expected = received == (ssize_t)size && passed_count >= min_fds &&
                       passed_count <= max_fds && !(packet.msg_flags & (MSG_TRUNC | MSG_CTRUNC));
    for (size_t i = 0; i < passed_count; i++) {
        if (is_expected)
            fds[i] = passed[i];
        else
            close(passed[i]);
    }
    errno = received ? EPROTO : ECONNRESET;
    return is_expected;
}

bool socket_receive(int fd, void *message, size_t size, int *fds, size_t fd_count)
{
    return receive(fd, message, size, fds, fd_count, fd_count);
}

bool socket_receive_optional_fd(int fd, void *message, size_t size, int *passed_fd)
{
    *passed_fd = -1;
    return receive(fd, message, size, passed_fd, 0, 1);
}
