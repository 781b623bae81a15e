// SPDX-License-Identifier: BSD-2-Clause
/* Both ends of the proxy's socket. */
#include "collect/proc/proc_proxy.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/files.h"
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

/* A process that has gained privileges has files that root owns, whoever started it. */
static int open_if_owned(const char *path, uid_t owner)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat file;

    return fd >= 0 && fstat(fd, &file) == 0 && file.st_uid == owner ? take_fd(&fd) : -1;
}

static void read_syscall(struct proxy_thread thread, uid_t owner, char text[PROXY_TEXT_BYTES])
{
    char path[64];

    snprintf(path, sizeof(path), "/proc/%u/task/%u/syscall", thread.pid, thread.tid);
    AUTO_CLOSE int fd = open_if_owned(path, owner);
    ssize_t length = fd < 0 ? 0 : read(fd, text, PROXY_TEXT_BYTES - 1);

    text[length > 0 ? length : 0] = '\0';
}

void proc_proxy_serve(int socket_fd, uid_t owner)
{
    struct proxy_request request;
    struct proxy_reply reply = {0};

    while (socket_receive(socket_fd, &request, sizeof(request), NULL, 0)) {
        AUTO_CLOSE int memory_fd = -1;
        char path[64];

        if (request.verb == PROXY_OPEN_MEMORY) {
            snprintf(path, sizeof(path), "/proc/%u/mem", request.threads[0].pid);
            memory_fd = open_if_owned(path, owner);
        } else {
            for (size_t i = 0; i < request.count && i < PROXY_MAX_THREADS; i++)
                read_syscall(request.threads[i], owner, reply.texts[i]);
        }
        socket_send(socket_fd, &reply, sizeof(reply), &memory_fd, memory_fd >= 0);
    }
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
