// SPDX-License-Identifier: BSD-2-Clause
/* The collector's end of the proxy's socket. */
#include "collect/proc/proc_proxy.h"

#include <errno.h>
#include <fcntl.h>

#include "base/memory.h"
#include "base/os/local_socket.h"

#define TIMEOUT_S 2 /* `record` stops with the job at Ctrl-Z, and the collector does not */

static struct {
    int socket_fd;
    bool is_needed;
    bool owes_reply; /* a request timed out, so the next message is its reply */
} proxy = {.socket_fd = -1};

int yama_ptrace_scope(void)
{
    AUTO_CLOSE int fd = open("/proc/sys/kernel/yama/ptrace_scope", O_RDONLY | O_CLOEXEC);
    char digit;

    return fd >= 0 && read(fd, &digit, 1) == 1 ? digit - '0' : 0;
}

void proc_proxy_connect(int socket_fd)
{
    close_indirect(&proxy.socket_fd);
    proxy.socket_fd = socket_fd;
    socket_set_timeout(socket_fd, TIMEOUT_S);
}

bool proc_proxy_is_needed(void)
{
    return proxy.is_needed;
}

static bool call_proxy(const struct proxy_request *request, struct proxy_reply *reply, int *fd)
{
    if (proxy.socket_fd < 0)
        return false;
    if (proxy.owes_reply) {
        AUTO_CLOSE int late_fd = -1;

        if (!socket_receive_optional_fd(proxy.socket_fd, reply, sizeof(*reply), &late_fd))
            return false;
    }
    proxy.owes_reply = socket_send(proxy.socket_fd, request, sizeof(*request), NULL, 0);
    if (!proxy.owes_reply ||
        !socket_receive_optional_fd(proxy.socket_fd, reply, sizeof(*reply), fd))
        return false;
    proxy.owes_reply = false;
    return true;
}

int proc_proxy_open_memory(uint32_t pid)
{
    struct proxy_request request = {.verb = PROXY_OPEN_MEMORY, .threads = {{.pid = pid}}};
    struct proxy_reply reply;
    int fd = -1;

    call_proxy(&request, &reply, &fd);
    proxy.is_needed |= fd >= 0;
    errno = EACCES;
    return fd;
}

bool proc_proxy_read_syscalls(const struct proxy_request *request, struct proxy_reply *reply)
{
    AUTO_CLOSE int fd = -1;

    return call_proxy(request, reply, &fd);
}
