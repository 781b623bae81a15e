// SPDX-License-Identifier: BSD-2-Clause
/*
 * Fuzzes what any local user can send to root: a request on the control socket, or one to the
 * collector. The first byte chooses the kind, the sender, and the descriptors that go with it.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "collect/request_check.h"
#include "daemon/serve/control_request.h"
#include "tests/fuzz/fuzz.h"

enum {
    FOR_COLLECTOR = 1 << 0,
    FROM_UNTRUSTED = 1 << 1,
    WITH_PIPE = 1 << 2,
    PADDED = 1 << 3, /* pad to the size of a collector's request, which random input seldom has */
    FD_COUNT_SHIFT = 4,
};

#define IS_TERMINATED(text) (memchr(text, '\0', sizeof(text)) != NULL)

static void take_control_request(int fd, struct peer client, uint8_t choices, size_t size)
{
    struct control_request request;
    AUTO_CLOSE int capture_fd = -1;
    AUTO_ERROR struct error *error = control_request_receive(fd, client, &request, &capture_fd);

    REQUIRE((capture_fd >= 0) == (!error && request.verb == CONTROL_SNAPSHOT));
    REQUIRE(capture_fd < 0 || !(choices & (FROM_UNTRUSTED | WITH_PIPE)));
    REQUIRE(error || (size == sizeof(request) && request.protocol == CONTROL_PROTOCOL &&
                      request.verb >= CONTROL_CHECK && request.verb <= CONTROL_SNAPSHOT));
    REQUIRE(!error || error->message[0]);
}

static void take_collector_request(int fd, struct peer client, uint8_t choices)
{
    struct collector_request request;
    int fds[2];

    if (!socket_receive(fd, &request, sizeof(request), fds, ARRAY_LENGTH(fds)))
        return;
    close(fds[1]);
    AUTO_CLOSE int capture_fd = fds[0];
    AUTO_ERROR struct error *error = request_check(
        &request, capture_fd, client, choices & FROM_UNTRUSTED ? CLIENT_UNTRUSTED : CLIENT_TRUSTED);

    if (error)
        return;
    REQUIRE(IS_TERMINATED(request.title) && IS_TERMINATED(request.steps) &&
            IS_TERMINATED(request.step_range) && IS_TERMINATED(request.no_gpu_reason) &&
            IS_TERMINATED(request.notice) && IS_TERMINATED(request.scope.cgroup));
    REQUIRE(request.scope.pid_count <= ARRAY_LENGTH(request.scope.pids));
    REQUIRE(request.level >= LEVEL_LIGHT && request.level <= LEVEL_FULL);
    REQUIRE(!(choices & FROM_UNTRUSTED) ||
            (request.role == ROLE_RECORDING && (choices & WITH_PIPE)));
}

static void deliver(uint8_t choices, const void *message, size_t size)
{
    struct peer client = {getpid(), geteuid() + !!(choices & FROM_UNTRUSTED)};
    AUTO_MEMORY_FILE struct memory_file file = memory_file_of("", 0);
    int sockets[2], pipes[2];

    REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) == 0 && pipe(pipes) == 0);
    AUTO_CLOSE int ours = sockets[0], theirs = sockets[1], reading = pipes[0], writing = pipes[1];

    if (!socket_send(theirs, message, size,
                     (int[]){choices & WITH_PIPE ? writing : file.fd, reading},
                     (size_t)(choices >> FD_COUNT_SHIFT) % (MESSAGE_MAX_FDS + 1)))
        return;
    if (choices & FOR_COLLECTOR)
        take_collector_request(ours, client, choices);
    else
        take_control_request(ours, client, choices, size);
}

/* Returns a bit mask of the low-numbered descriptors that are open. */
static uint32_t open_descriptors(void)
{
    uint32_t bits = 0;

    for (int fd = 0; fd < 32; fd++)
        bits |= (uint32_t)(fcntl(fd, F_GETFD) >= 0) << fd;
    return bits;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint32_t open_before = open_descriptors();
    uint8_t padded[sizeof(struct collector_request)];

    if (!size--)
        return 0;
    uint8_t choices = *data++;

    if ((choices & PADDED) && size <= sizeof(padded)) {
        memset(padded, 'x', sizeof(padded));
        memcpy(padded, data, size);
        deliver(choices, padded, sizeof(padded));
    } else {
        deliver(choices, data, size);
    }
    REQUIRE(open_descriptors() == open_before);
    return 0;
}
