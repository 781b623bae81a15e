// SPDX-License-Identifier: BSD-2-Clause
#include "collect/agent_ring.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

bool agent_ring_init(struct agent_ring *ring, int fd)
{
    int seals = fcntl(fd, F_GET_SEALS);
    struct statfs filesystem;
    struct stat status;

    /* Huge pages can be sealed too, but touching one may raise SIGBUS. */
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstatfs(fd, &filesystem) < 0 ||
        filesystem.f_type != TMPFS_MAGIC || fstat(fd, &status) < 0 ||
        status.st_size != AGENT_MAPPING_BYTES)
        return false;
    void *mapping = mmap(NULL, AGENT_MAPPING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapping == MAP_FAILED)
        return false;
    *ring = (struct agent_ring){.shared = mapping};
    if (__atomic_fetch_and(&ring->shared->stop, ~(uint32_t)STOP_NOT_YET, __ATOMIC_RELEASE))
        syscall(SYS_futex, &ring->shared->stop, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
    return true;
}

void agent_ring_deinit(struct agent_ring *ring)
{
    if (ring->shared)
        munmap(ring->shared, AGENT_MAPPING_BYTES);
}

bool agent_ring_next(struct agent_ring *ring, uint32_t *kind, struct cursor *body)
{
    size_t offset = ring->tail % AGENT_RING_BYTES;
    struct agent_message *message = (void *)((char *)ring->shared + AGENT_RING_OFFSET + offset);
    uint32_t size_bytes = __atomic_load_n(&message->size_bytes, __ATOMIC_ACQUIRE);

    if (!size_bytes || ring->is_corrupt)
        return false;
    ring->is_corrupt = size_bytes % AGENT_MESSAGE_ALIGN || size_bytes > sizeof(ring->copy) ||
                       size_bytes > AGENT_RING_BYTES - offset;
    if (ring->is_corrupt)
        return false;

    memcpy(ring->copy, message, size_bytes);
    memset(message, 0, size_bytes);
    ring->tail += size_bytes;
    __atomic_store_n(&ring->shared->tail, ring->tail, __ATOMIC_RELEASE);

    struct agent_message header;
    *body = cursor_over(ring->copy, size_bytes);
    cursor_copy(body, sizeof(header), &header);
    *kind = header.kind;
    return true;
}

bool agent_ring_has_unread(const struct agent_ring *ring)
{
    return __atomic_load_n(&ring->shared->head, __ATOMIC_RELAXED) != ring->tail;
}

void agent_ring_beat(struct agent_ring *ring)
{
    __atomic_fetch_add(&ring->shared->heartbeat, 1, __ATOMIC_RELAXED);
}

void agent_ring_request_stop(struct agent_ring *ring)
{
    __atomic_fetch_or(&ring->shared->stop, STOP_REQUESTED, __ATOMIC_RELAXED);
    syscall(SYS_futex, &ring->shared->stop, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}
