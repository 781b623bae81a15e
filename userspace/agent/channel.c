// SPDX-License-Identifier: BSD-2-Clause
#include "agent/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

/* Bounded, since a signal handler may be waiting for the very thread that it interrupted. */
#define CONNECT_WAIT_YIELDS 100000

enum connection {
    UNTRIED,
    CONNECTING,
    SETTLED
};

static enum connection connection;
static struct ring_header *ring;
static _Thread_local uint32_t own_tid;

uint64_t channel_now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* The child gets a ring of its own, if it ever has anything to say. */
static void forget_parent(void)
{
    if (ring)
        munmap(ring, AGENT_MAPPING_BYTES);
    ring = NULL;
    connection = UNTRIED;
    own_tid = 0;
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    pthread_atfork(NULL, NULL, forget_parent);
}

static bool send_hello(int socket_fd, const char *token, int ring_fd)
{
    struct agent_hello hello = {.protocol = AGENT_PROTOCOL, .pid = (uint32_t)getpid()};
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } rights = {.bytes = {0}};
    struct msghdr packet = {
        .msg_iov = &(struct iovec){&hello, sizeof(hello)},
        .msg_iovlen = 1,
        .msg_control = &rights,
        .msg_controllen = sizeof(rights),
    };

    memcpy(hello.token, token, sizeof(hello.token));
    rights.header.cmsg_len = CMSG_LEN(sizeof(int));
    rights.header.cmsg_level = SOL_SOCKET;
    rights.header.cmsg_type = SCM_RIGHTS;
    memcpy(rights.bytes + CMSG_LEN(0), &ring_fd, sizeof(int));
    return sendmsg(socket_fd, &packet, MSG_NOSIGNAL) == sizeof(hello);
}

/* A memfd counts as a file, and growing one past the limit raises SIGXFSZ. */
static bool may_make_ring(void)
{
    struct rlimit limit;

    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur >= AGENT_MAPPING_BYTES;
}

static struct ring_header *share_ring(int socket_fd, const char *token)
{
    int fd = may_make_ring() ? memfd_create("stallplane", MFD_CLOEXEC | MFD_ALLOW_SEALING) : -1;
    void *mapping = MAP_FAILED;

    if (fd < 0)
        return NULL;
    if (ftruncate(fd, AGENT_MAPPING_BYTES) == 0 &&
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        mapping = mmap(NULL, AGENT_MAPPING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapping != MAP_FAILED && !send_hello(socket_fd, token, fd)) {
        munmap(mapping, AGENT_MAPPING_BYTES);
        mapping = MAP_FAILED;
    }
    close(fd);
    return mapping == MAP_FAILED ? NULL : mapping;
}

static struct ring_header *connect_to_collector(void)
{
    const char *name = secure_getenv(AGENT_ENVIRONMENT);
    const char *colon = name ? strchr(name, ':') : NULL;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct ring_header *shared = NULL;

    if (!colon || strlen(colon + 1) != AGENT_TOKEN_BYTES ||
        (size_t)(colon - name) >= sizeof(address.sun_path))
        return NULL;
    size_t length = (size_t)(colon - name);
    memcpy(address.sun_path + 1, name, length);

    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return NULL;
    if (connect(fd, (struct sockaddr *)&address,
                (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length)) == 0)
        shared = share_ring(fd, colon + 1);
    close(fd);
    return shared;
}

static void settle_connection(void)
{
    enum connection expected = UNTRIED;
    int saved_errno = errno;

    if (__atomic_compare_exchange_n(&connection, &expected, CONNECTING, false, __ATOMIC_ACQUIRE,
                                    __ATOMIC_ACQUIRE)) {
        __atomic_store_n(&ring, connect_to_collector(), __ATOMIC_RELEASE);
        __atomic_store_n(&connection, SETTLED, __ATOMIC_RELEASE);
    }
    for (int i = 0;
         i < CONNECT_WAIT_YIELDS && __atomic_load_n(&connection, __ATOMIC_ACQUIRE) != SETTLED; i++)
        sched_yield();
    errno = saved_errno;
}

struct ring_header *channel_ring(void)
{
    return __atomic_load_n(&ring, __ATOMIC_ACQUIRE);
}

struct ring_header *channel_open(void)
{
    if (__atomic_load_n(&connection, __ATOMIC_ACQUIRE) != SETTLED)
        settle_connection();
    struct ring_header *shared = channel_ring();

    if (shared && (__atomic_load_n(&shared->stop, __ATOMIC_RELAXED) & STOP_REQUESTED))
        return NULL;
    return shared;
}

void channel_count(enum agent_counter counter, uint64_t count)
{
    struct ring_header *shared = channel_ring();

    if (shared)
        __atomic_fetch_add(&shared->lost[counter], count, __ATOMIC_RELAXED);
}

static struct agent_message *message_at(struct ring_header *shared, uint64_t position)
{
    return (void *)((char *)shared + AGENT_RING_OFFSET + position % AGENT_RING_BYTES);
}

static void publish(struct agent_message *message, enum agent_message_kind kind, size_t size_bytes)
{
    message->kind = kind;
    __atomic_store_n(&message->size_bytes, (uint32_t)size_bytes, __ATOMIC_RELEASE);
}

/* The space is all zeros: the collector clears what it has read before it moves the tail. */
static struct agent_message *claim(struct ring_header *shared, size_t size_bytes)
{
    uint64_t head, padding;

    do {
        /* The tail is read first, so that it cannot be ahead of our view of the head. */
        uint64_t tail = __atomic_load_n(&shared->tail, __ATOMIC_ACQUIRE);

        head = __atomic_load_n(&shared->head, __ATOMIC_RELAXED);
        uint64_t until_wrap = AGENT_RING_BYTES - head % AGENT_RING_BYTES;
        padding = until_wrap < size_bytes ? until_wrap : 0;
        if (head + padding + size_bytes - tail > AGENT_RING_BYTES || head % AGENT_MESSAGE_ALIGN)
            return NULL;
    } while (!__atomic_compare_exchange_n(&shared->head, &head, head + padding + size_bytes, true,
                                          __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    if (padding)
        publish(message_at(shared, head), AGENT_PADDING, padding);
    return message_at(shared, head + padding);
}

void channel_send(enum agent_message_kind kind, const void *body, size_t body_bytes,
                  const char *text)
{
    struct ring_header *shared = channel_ring();

    if (!shared)
        return;
    size_t text_bytes = text ? strnlen(text, AGENT_MAX_TEXT_BYTES - 1) : 0;
    size_t size_bytes =
        (sizeof(struct agent_message) + body_bytes + text_bytes + AGENT_MESSAGE_ALIGN) &
        ~(size_t)(AGENT_MESSAGE_ALIGN - 1);
    struct agent_message *message = claim(shared, size_bytes);

    if (!message) {
        channel_count(AGENT_RING_FULL, 1);
        return;
    }
    memcpy(mempcpy(message + 1, body, body_bytes), text ?: "", text_bytes);
    publish(message, kind, size_bytes);
}

void channel_mark(enum mark_source source, enum mark_kind kind, uint64_t key, int64_t value,
                  const char *name)
{
    if (!channel_open())
        return;
    if (!own_tid)
        own_tid = (uint32_t)syscall(SYS_gettid);
    struct agent_mark mark = {channel_now_ns(), key, value, own_tid, source, kind};

    channel_send(AGENT_MARK, &mark, sizeof(mark), name);
}
