// SPDX-License-Identifier: BSD-2-Clause
/* Receives and validates one request. Its bytes are untrusted. */
#include "daemon/serve/control_request.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "formats/vocabulary.h"

bool control_is_trusted(struct peer client)
{
    return client.uid == 0 || client.uid == geteuid();
}

static struct error *garbled(void)
{
    return error_new("the request is garbled");
}

static struct error *receive_snapshot(int fd, struct control_request *request, int *out)
{
    AUTO_CLOSE int capture_fd = -1;
    struct stat file;

    if (!socket_receive(fd, request, sizeof(*request), &capture_fd, 1))
        return garbled();
    if (fstat(capture_fd, &file) < 0 || !S_ISREG(file.st_mode) || file.st_size ||
        (fcntl(capture_fd, F_GETFL) & O_ACCMODE) == O_RDONLY)
        return error_new("a snapshot needs an empty regular file that is open for writing");
    *out = take_fd(&capture_fd);
    return NULL;
}

/*
 * Peeks first, so that the daemon never receives a descriptor from an untrusted client: closing
 * such a descriptor can block.
 */
struct error *control_request_receive(int fd, struct peer client, struct control_request *request,
                                      int *capture_fd)
{
    struct msghdr packet = {.msg_iov =
                                &(struct iovec){.iov_base = request, .iov_len = sizeof(*request)},
                            .msg_iovlen = 1};
    ssize_t size = recvmsg(fd, &packet, MSG_PEEK | MSG_TRUNC | MSG_DONTWAIT);

    if (size <= 0)
        return error_system(ECONNRESET, "there is no request");
    if ((size_t)size >= sizeof(request->protocol) && request->protocol != CONTROL_PROTOCOL)
        return error_new("the request is garbled, or from another release (use stallplane %s)",
                         STALLPLANE_VERSION);
    if ((size_t)size != sizeof(*request))
        return garbled();
    if (request->verb == CONTROL_SNAPSHOT && !control_is_trusted(client))
        return error_new("the history holds everybody's activity, so only root may have it "
                         "(use sudo, or `stallplane record` for your own job)");
    if (request->verb == CONTROL_SNAPSHOT)
        return receive_snapshot(fd, request, capture_fd);
    if ((request->verb != CONTROL_CHECK && request->verb != CONTROL_COLLECTOR) ||
        request->last_ns || (packet.msg_flags & MSG_CTRUNC) ||
        recv(fd, request, sizeof(*request), MSG_DONTWAIT) != size)
        return garbled();
    return NULL;
}
