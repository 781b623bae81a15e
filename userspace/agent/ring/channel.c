// SPDX-License-Identifier: BSD-2-Clause
/* Creates the agent's rings, connects to collectors, and writes messages without locks. */
#include "agent/ring/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "agent/ring/seccomp_trial.h"
#include "base/clock.h"

/*
 * The wait for another thread to connect is bounded, because the waiter may be a signal handler
 * that interrupted the connecting thread.
 */
#define CONNECT_WAIT_YIELDS 100000
/*
 * Successive stallplane_start recordings map their rings at different addresses, called slots. A
 * thread that was preempted while writing a message then cannot finish it in the next recording's
 * ring.
 */
#define OWN_SLOTS 8
#define SLOT_BYTES ((size_t)AGENT_RING_BYTES + (64 << 10)) /* a multiple of every page size */

enum connection {
    UNTRIED,
    CONNECTING,
    ATTEMPTED
};

static struct channel {
    struct ring_header *ring;
    enum connection connection;
    bool is_delayed; /* its ring begins with STOP_NOT_YET set */
    bool wants_hooks;
    pid_t reader; /* a recorder that needs permission to sample this process; or 0 */
    char address[AGENT_ADDRESS_BYTES];
} channels[CHANNELS] = {[CHANNEL_OWN].connection = ATTEMPTED};

static const char *const ring_names[CHANNELS] = {
    [CHANNEL_ENCLOSING] = "stallplane",    [CHANNEL_OWN] = "stallplane",
    [CHANNEL_DORMANT] = DORMANT_RING_NAME, [CHANNEL_DETAILED] = DETAILED_RING_NAME,
    [CHANNEL_MONITOR] = MONITOR_RING_NAME,
};

static char *own_slots;
static unsigned own_rings_made;
static _Thread_local uint32_t cached_tid;

/* Replaces the shared mapping with private memory, in which the ring is marked as stopped. */
static void retire_own_ring(struct ring_header *ring)
{
    if (ring && mmap(ring, AGENT_MAPPING_BYTES, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) != MAP_FAILED)
        __atomic_store_n(&ring->stop, STOP_REQUESTED, __ATOMIC_RELEASE);
}

static size_t ring_bytes(enum channel_id id)
{
    return id == CHANNEL_MONITOR ? MONITOR_RING_BYTES : AGENT_RING_BYTES;
}

/* A memfd counts as a file, and growing one past RLIMIT_FSIZE raises SIGXFSZ. */
static bool may_make_ring(size_t size_bytes)
{
    struct rlimit limit;

    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur >= size_bytes;
}

/*
 * Maps a new ring at `fixed_address`, or anywhere if that is NULL. On success, the caller must
 * close `fd`.
 */
static struct ring_header *make_ring(enum channel_id id, void *fixed_address, int *fd)
{
    size_t size_bytes = AGENT_RING_OFFSET + ring_bytes(id);
    void *ring = MAP_FAILED;

    *fd = -1;
    if (may_make_ring(size_bytes))
        *fd = memfd_create(ring_names[id], MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (*fd < 0)
        return NULL;
    if (ftruncate(*fd, (off_t)size_bytes) == 0 &&
        fcntl(*fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        ring = mmap(fixed_address, size_bytes, PROT_READ | PROT_WRITE,
                    MAP_SHARED | (fixed_address ? MAP_FIXED : 0), *fd, 0);
    if (ring != MAP_FAILED)
        return ring;
    close(*fd);
    return NULL;
}

/* Makes every syscall that creating a ring, connecting and marking need, with no lasting effect. */
static void try_syscalls(void)
{
    struct sockaddr_un nowhere = {.sun_family = AF_UNIX};
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    (void)connect(fd, (struct sockaddr *)&nowhere, sizeof(nowhere));
    sendmsg(fd, &(struct msghdr){0}, MSG_NOSIGNAL);
    munmap(make_ring(CHANNEL_MONITOR, NULL, &fd), 0);
    if (channels[CHANNEL_ENCLOSING].reader || channels[CHANNEL_OWN].reader)
        prctl(PR_SET_PTRACER, 0);
    syscall(SYS_getpid);
    syscall(SYS_gettid);
    sched_yield();
}

/*
 * The seccomp filter is tested only if the environment names a recording, as under `record`. Any
 * other job chose to load this library.
 */
static bool may_make_syscalls(void)
{
    return !channels[CHANNEL_ENCLOSING].address[0] || seccomp_permits(try_syscalls);
}

/* A dormant ring uses only one page of memory until it is activated. */
static void make_dormant_rings(void)
{
    int saved_errno = errno, fd;
    bool is_safe = may_make_syscalls();

    for (enum channel_id id = CHANNEL_DORMANT; is_safe && id < CHANNELS; id++) {
        struct ring_header *ring = make_ring(id, NULL, &fd);

        if (ring) {
            close(fd);
            ring->stop = STOP_REQUESTED;
            ring->protocol = AGENT_PROTOCOL;
            __atomic_store_n(&ring->pid, (uint32_t)getpid(), __ATOMIC_RELEASE);
        }
        channels[id].ring = ring;
    }
    errno = saved_errno;
}

/*
 * Runs in a forked child. The child gets new dormant rings now, and connects its other channels on
 * first use.
 */
static void reset_after_fork(void)
{
    for (enum channel_id id = 0; id < CHANNELS; id++) {
        if (id == CHANNEL_OWN)
            retire_own_ring(channels[id].ring);
        else if (channels[id].ring)
            munmap(channels[id].ring, AGENT_RING_OFFSET + ring_bytes(id));
        channels[id].ring = NULL;
        channels[id].connection = UNTRIED;
    }
    cached_tid = 0;
    /* Yama's permission is not inherited, and connecting gives it anew. */
    for (enum channel_id id = 0; id < CHANNEL_DORMANT; id++)
        if (channels[id].reader)
            channel_open(id);
    make_dormant_rings();
}

/*
 * Connects at load time, because the job may later enter a sandbox. stallplane_start may later set
 * the environment variable, so only this function reads it, and forked children reuse the saved
 * address.
 */
__attribute__((constructor)) static void init_channels(void)
{
    const char *address = secure_getenv(AGENT_ENVIRONMENT);
    const char *reader = secure_getenv(READER_ENVIRONMENT);

    if (address && strlen(address) < AGENT_ADDRESS_BYTES)
        memcpy(channels[CHANNEL_ENCLOSING].address, address, strlen(address) + 1);
    if (reader && *reader >= '1' && *reader <= '9')
        channels[CHANNEL_ENCLOSING].reader = (pid_t)strtol(reader, NULL, 10);
    channel_open(CHANNEL_ENCLOSING);
    make_dormant_rings();
    pthread_atfork(NULL, NULL, reset_after_fork);
}

struct ring_header *channel_dormant_ring(void)
{
    return channels[CHANNEL_DORMANT].ring;
}

struct ring_header *channel_detailed_ring(void)
{
    return channels[CHANNEL_DETAILED].ring;
}

static bool send_hello(int socket_fd, const char *token, int ring_fd)
{
    struct agent_hello hello = {.protocol = AGENT_PROTOCOL, .pid = (uint32_t)getpid()};
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } rights = {.bytes = {0}};
    struct msghdr packet = {
        .msg_iov = &(struct iovec){.iov_base = &hello, .iov_len = sizeof(hello)},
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

static void *next_own_slot(void)
{
    if (!own_slots) {
        void *slots = mmap(NULL, OWN_SLOTS * SLOT_BYTES, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

        own_slots = slots == MAP_FAILED ? NULL : slots;
    }
    return own_slots ? own_slots + own_rings_made++ % OWN_SLOTS * SLOT_BYTES : NULL;
}

static struct ring_header *share_ring(const struct channel *channel, int socket_fd,
                                      const char *token)
{
    enum channel_id id = (enum channel_id)(channel - channels);
    bool is_own = id == CHANNEL_OWN;
    void *fixed_address = is_own ? next_own_slot() : NULL;
    int fd;

    if (is_own && !fixed_address)
        return NULL;
    struct ring_header *ring = make_ring(id, fixed_address, &fd);

    if (!ring)
        return NULL;
    ring->stop = channel->is_delayed ? STOP_NOT_YET : 0;
    bool was_sent = send_hello(socket_fd, token, fd);

    close(fd);
    if (was_sent)
        return ring;
    if (is_own)
        retire_own_ring(ring);
    else
        munmap(ring, AGENT_MAPPING_BYTES);
    return NULL;
}

static struct ring_header *connect_to_collector(const struct channel *channel)
{
    const char *name = channel->address, *colon = strchr(name, ':');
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
                (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length)) == 0) {
        /* The recording goes on, so no other process can have the reader's pid. */
        if (channel->reader)
            prctl(PR_SET_PTRACER, channel->reader);
        shared = share_ring(channel, fd, colon + 1);
    }
    close(fd);
    return shared;
}

/* One thread makes the channel's only connection attempt, and other threads wait for it. */
static __attribute__((cold, noinline)) void connect_once(struct channel *channel)
{
    enum connection *connection = &channel->connection, expected = UNTRIED;
    int saved_errno = errno;

    if (__atomic_compare_exchange_n(connection, &expected, CONNECTING, false, __ATOMIC_ACQUIRE,
                                    __ATOMIC_ACQUIRE)) {
        if (channel->address[0] && may_make_syscalls())
            __atomic_store_n(&channel->ring, connect_to_collector(channel), __ATOMIC_RELEASE);
        __atomic_store_n(connection, ATTEMPTED, __ATOMIC_RELEASE);
    }
    for (int i = 0;
         i < CONNECT_WAIT_YIELDS && __atomic_load_n(connection, __ATOMIC_ACQUIRE) != ATTEMPTED; i++)
        sched_yield();
    errno = saved_errno;
}

/* Whether the channel needs no further connection attempt. Dormant channels never connect. */
static inline bool is_connect_done(enum channel_id id)
{
    return id >= CHANNEL_DORMANT ||
           __atomic_load_n(&channels[id].connection, __ATOMIC_ACQUIRE) == ATTEMPTED;
}

/* Returns the channel's ring, or NULL if there is none or any of the bits in `stop_bits` is set. */
static inline struct ring_header *current_ring_unless(enum channel_id id, uint32_t stop_bits)
{
    struct ring_header *ring = __atomic_load_n(&channels[id].ring, __ATOMIC_ACQUIRE);

    return ring && !(__atomic_load_n(&ring->stop, __ATOMIC_RELAXED) & stop_bits) ? ring : NULL;
}

/* Like current_ring_unless, but first connects the channel if that has not been tried. */
static inline struct ring_header *connected_ring_unless(enum channel_id id, uint32_t stop_bits)
{
    if (!is_connect_done(id))
        connect_once(&channels[id]);
    return current_ring_unless(id, stop_bits);
}

struct ring_header *channel_open(enum channel_id id)
{
    return connected_ring_unless(id, STOP_REQUESTED);
}

struct ring_header *channel_begin_own(const char *address, bool is_delayed)
{
    struct channel *channel = &channels[CHANNEL_OWN];

    channel_end_own(); /* a forked child must first leave its parent's recording */
    snprintf(channel->address, sizeof(channel->address), "%s", address);
    channel->is_delayed = is_delayed;
    struct ring_header *ring = connect_to_collector(channel);

    __atomic_store_n(&channel->ring, ring, __ATOMIC_RELEASE);
    return ring;
}

void channel_end_own(void)
{
    struct channel *channel = &channels[CHANNEL_OWN];

    for (enum channel_id id = 0; id < CHANNELS; id++)
        channel_open(id); /* waits for any thread that is connecting */
    channel->address[0] = '\0';
    channel->reader = 0;
    channel_set_wants_hooks(CHANNEL_OWN, false);
    retire_own_ring(__atomic_exchange_n(&channel->ring, NULL, __ATOMIC_ACQ_REL));
}

void channel_set_own_reader(int pid)
{
    channels[CHANNEL_OWN].reader = pid;
}

static struct agent_message *message_at(struct ring_header *shared, uint64_t offset)
{
    return (void *)((char *)shared + AGENT_RING_OFFSET + offset);
}

static void publish(struct agent_message *message, enum agent_message_kind kind, size_t size_bytes)
{
    message->kind = kind;
    __atomic_store_n(&message->size_bytes, (uint32_t)size_bytes, __ATOMIC_RELEASE);
}

/*
 * Claims space for a message, or returns NULL if the ring is full or its head is misaligned. The
 * space is all zeros, because the collector clears what it has read before it moves the tail.
 */
static struct agent_message *claim(struct ring_header *shared, uint64_t capacity, size_t size_bytes)
{
    uint64_t head, padding, mask = capacity - 1;

    for (;;) {
        /* The tail is read first, so that it cannot be ahead of our view of the head. */
        uint64_t tail = __atomic_load_n(&shared->tail, __ATOMIC_ACQUIRE);

        head = __atomic_load_n(&shared->head, __ATOMIC_ACQUIRE);
        uint64_t until_wrap = capacity - (head & mask);
        padding = until_wrap < size_bytes ? until_wrap : 0;
        uint64_t end = head + padding + size_bytes;

        if (head % AGENT_MESSAGE_ALIGN)
            return NULL;
        if (end - tail > capacity) {
            /* If we were preempted, the collector may have moved the tail since we read it. */
            if (__atomic_load_n(&shared->tail, __ATOMIC_RELAXED) == tail)
                return NULL;
        } else if (__atomic_compare_exchange_n(&shared->head, &head, end, true, __ATOMIC_RELAXED,
                                               __ATOMIC_RELAXED)) {
            break;
        }
    }
    if (padding)
        publish(message_at(shared, head & mask), AGENT_PADDING, padding);
    return message_at(shared, (head + padding) & mask);
}

static void send_message(struct ring_header *shared, uint64_t capacity,
                         enum agent_message_kind kind, const void *body, size_t body_bytes,
                         const char *text)
{
    size_t text_bytes = text ? strnlen(text, AGENT_MAX_TEXT_BYTES - 1) : 0;
    /* Rounding up always leaves at least one zero byte, which terminates the text. */
    size_t size_bytes =
        (sizeof(struct agent_message) + body_bytes + text_bytes + AGENT_MESSAGE_ALIGN) &
        ~(size_t)(AGENT_MESSAGE_ALIGN - 1);
    struct agent_message *message = claim(shared, capacity, size_bytes);

    if (!message) {
        __atomic_fetch_add(&shared->lost[AGENT_RING_FULL], 1, __ATOMIC_RELAXED);
        return;
    }
    memcpy(mempcpy(message + 1, body, body_bytes), text ?: "", text_bytes);
    publish(message, kind, size_bytes);
}

void ring_send(struct ring_header *shared, enum agent_message_kind kind, const void *body,
               size_t body_bytes, const char *text)
{
    send_message(shared, AGENT_RING_BYTES, kind, body, body_bytes, text);
}

static uint32_t current_tid(void)
{
    if (!cached_tid)
        cached_tid = (uint32_t)syscall(SYS_gettid);
    return cached_tid;
}

static __attribute__((noinline, flatten)) void send_mark(enum mark_source source,
                                                         enum mark_kind kind, uint64_t key,
                                                         int64_t value, const char *name)
{
    struct agent_mark mark = {.key = key, .value = value, .source = source, .kind = kind};

#pragma GCC unroll 5
    for (enum channel_id id = 0; id < CHANNELS; id++) {
        struct ring_header *ring = connected_ring_unless(id, STOP_REQUESTED | STOP_NOT_YET);

        if (!ring)
            continue;
        if (!mark.tid) {
            mark.tid = current_tid();
            mark.time_ns = monotonic_ns();
        }
        send_message(ring, ring_bytes(id), AGENT_MARK, &mark, sizeof(mark), name);
    }
}

/*
 * Kept separate from send_mark, so that outside a recording a mark costs only a few loads and no
 * stack frame.
 */
void channel_mark(enum mark_source source, enum mark_kind kind, uint64_t key, int64_t value,
                  const char *name)
{
#pragma GCC unroll 5
    for (enum channel_id id = 0; id < CHANNELS; id++) {
        if (!is_connect_done(id) || current_ring_unless(id, STOP_REQUESTED | STOP_NOT_YET)) {
            send_mark(source, kind, key, value, name);
            return;
        }
    }
}

void channel_send_collective(struct agent_collective *call)
{
    for (enum channel_id id = 0; id < CHANNEL_MONITOR; id++) {
        struct ring_header *ring = connected_ring_unless(id, STOP_REQUESTED | STOP_NOT_YET);

        if (!ring)
            continue;
        call->tid = current_tid();
        call->time_ns = monotonic_ns();
        ring_send(ring, AGENT_COLLECTIVE, call, sizeof(*call), NULL);
    }
}

void channel_set_wants_hooks(enum channel_id id, bool wants_hooks)
{
    __atomic_store_n(&channels[id].wants_hooks, wants_hooks, __ATOMIC_RELAXED);
}

static struct ring_header *hook_ring_unless(enum channel_id id, uint32_t stop_bits)
{
    if (!__atomic_load_n(&channels[id].wants_hooks, __ATOMIC_RELAXED))
        return NULL;
    return connected_ring_unless(id, stop_bits);
}

bool channel_wants_hooks(void)
{
    return hook_ring_unless(CHANNEL_ENCLOSING, STOP_REQUESTED) ||
           hook_ring_unless(CHANNEL_OWN, STOP_REQUESTED);
}

static void send_from_hook(enum agent_message_kind kind, const void *body, size_t body_bytes,
                           const char *text)
{
    for (enum channel_id id = 0; id < CHANNEL_DORMANT; id++) {
        struct ring_header *ring = hook_ring_unless(id, STOP_REQUESTED | STOP_NOT_YET);

        if (ring)
            ring_send(ring, kind, body, body_bytes, text);
    }
}

void channel_hook_mark(enum mark_source source, enum mark_kind kind, uint64_t key, int64_t value,
                       const char *name)
{
    struct agent_mark mark = {
        .time_ns = monotonic_ns(),
        .key = key,
        .value = value,
        .tid = current_tid(),
        .source = source,
        .kind = kind,
    };

    send_from_hook(AGENT_HOOK_MARK, &mark, sizeof(mark), name);
}

void channel_hook_stack(enum stack_trigger trigger, const char *python)
{
    struct agent_stack stack = {
        .time_ns = monotonic_ns(), .tid = current_tid(), .trigger = trigger};

    send_from_hook(AGENT_HOOK_STACK, &stack, sizeof(stack), python);
}

void channel_hook_notice(const char *text)
{
    uint64_t time_ns = monotonic_ns();

    send_from_hook(AGENT_HOOK_NOTICE, &time_ns, sizeof(time_ns), text);
}
