// SPDX-License-Identifier: BSD-2-Clause
/* Reads an agent's ring by the protocol in formats/agent_ring.h. */
#include "collect/agent/agent_ring.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#define HEAD_LOCK 1 /* this bit misaligns the head, which stops writers from claiming space */
/*
 * Rewind only once the tail's offset has reached this. A rewind moves the head before the tail, and
 * in between the agent has only as much room as that offset.
 */
#define REWIND_FROM_BYTES (512U << 10)

static void wake_agent(struct agent_ring *ring)
{
    syscall(SYS_futex, &ring->shared->stop, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

static char *ring_data(const struct agent_ring *ring)
{
    return (char *)ring->shared + AGENT_RING_OFFSET;
}

static size_t offset_of_tail(const struct agent_ring *ring)
{
    return ring->tail & (ring->capacity - 1);
}

bool agent_ring_init(struct agent_ring *ring, int fd)
{
    int seals = fcntl(fd, F_GET_SEALS);
    struct statfs filesystem;
    struct stat status;

    /* Require tmpfs: a memfd of huge pages can be sealed too, but touching it may raise SIGBUS. */
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstatfs(fd, &filesystem) < 0 ||
        filesystem.f_type != TMPFS_MAGIC || fstat(fd, &status) < 0 ||
        (status.st_size != AGENT_MAPPING_BYTES &&
         status.st_size != AGENT_RING_OFFSET + MONITOR_RING_BYTES))
        return false;
    void *mapping = mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapping == MAP_FAILED)
        return false;
    *ring = (struct agent_ring){.shared = mapping,
                                .capacity = (uint64_t)status.st_size - AGENT_RING_OFFSET};
    if (__atomic_fetch_and(&ring->shared->stop, ~(uint32_t)STOP_NOT_YET, __ATOMIC_RELEASE) &
        STOP_NOT_YET)
        wake_agent(ring);
    return true;
}

void agent_ring_deinit(struct agent_ring *ring)
{
    if (ring->shared)
        munmap(ring->shared, AGENT_RING_OFFSET + ring->capacity);
    ring->shared = NULL;
}

static bool message_fits(const struct agent_ring *ring, uint64_t size_bytes)
{
    return size_bytes % AGENT_MESSAGE_ALIGN == 0 && size_bytes <= sizeof(ring->copy) &&
           size_bytes <= ring->capacity - offset_of_tail(ring);
}

/* Zeroes the bytes at the tail, and gives their space back to the agent. */
static void consume_bytes(struct agent_ring *ring, uint64_t size_bytes)
{
    __atomic_store_n(&ring->shared->next_tail, ring->tail + size_bytes, __ATOMIC_RELAXED);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    memset(ring_data(ring) + offset_of_tail(ring), 0, size_bytes);
    ring->tail += size_bytes;
    __atomic_store_n(&ring->shared->tail, ring->tail, __ATOMIC_RELEASE);
}

bool agent_ring_next(struct agent_ring *ring, uint32_t *kind, struct cursor *body)
{
    size_t offset = offset_of_tail(ring);
    struct agent_message *message = (void *)(ring_data(ring) + offset);
    uint32_t size_bytes = __atomic_load_n(&message->size_bytes, __ATOMIC_ACQUIRE);

    /*
     * Only the collector moves the tail. If the shared tail differs, the agent would write where
     * the collector never reads.
     */
    ring->is_corrupt |= __atomic_load_n(&ring->shared->tail, __ATOMIC_RELAXED) != ring->tail;
    if (!size_bytes || ring->is_corrupt)
        return false;
    ring->is_corrupt = !message_fits(ring, size_bytes);
    if (ring->is_corrupt)
        return false;

    memcpy(ring->copy, message, size_bytes);
    consume_bytes(ring, size_bytes);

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

static uint64_t next_wrap_position(const struct agent_ring *ring)
{
    return ring->tail - offset_of_tail(ring) + ring->capacity;
}

static void move_tail(struct agent_ring *ring, uint64_t tail)
{
    ring->tail = tail;
    __atomic_store_n(&ring->shared->next_tail, tail, __ATOMIC_RELAXED);
    __atomic_store_n(&ring->shared->tail, tail, __ATOMIC_RELEASE);
}

void agent_ring_rewind(struct agent_ring *ring)
{
    uint64_t head = ring->tail, start = next_wrap_position(ring);

    /* Never skip a gap that could be one message: recover_rewind could not tell the two apart. */
    if (ring->is_corrupt || offset_of_tail(ring) < REWIND_FROM_BYTES ||
        message_fits(ring, start - ring->tail))
        return;
    __atomic_store_n(&ring->shared->next_tail, start, __ATOMIC_SEQ_CST);
    bool was_empty = __atomic_compare_exchange_n(&ring->shared->head, &head, start, false,
                                                 __ATOMIC_SEQ_CST, __ATOMIC_RELAXED);

    move_tail(ring, was_empty ? start : ring->tail);
}

/* Finishes or undoes the rewind of a collector that was killed in the middle of one. */
static void recover_rewind(struct agent_ring *ring)
{
    const struct agent_message *message = (void *)(ring_data(ring) + offset_of_tail(ring));
    uint64_t start = next_wrap_position(ring);

    if (__atomic_load_n(&ring->shared->next_tail, __ATOMIC_RELAXED) != start ||
        message_fits(ring, start - ring->tail))
        return;
    bool has_moved_head = __atomic_load_n(&ring->shared->head, __ATOMIC_RELAXED) >= start &&
                          !__atomic_load_n(&message->size_bytes, __ATOMIC_ACQUIRE);

    move_tail(ring, has_moved_head ? start : ring->tail);
}

void agent_ring_heartbeat(struct agent_ring *ring)
{
    __atomic_fetch_add(&ring->shared->heartbeat, 1, __ATOMIC_RELAXED);
}

void agent_ring_request_stop(struct agent_ring *ring)
{
    __atomic_fetch_or(&ring->shared->stop, STOP_REQUESTED, __ATOMIC_RELAXED);
    wake_agent(ring);
}

static void discard_all(struct agent_ring *ring)
{
    uint64_t until = ring->tail + ring->capacity;
    struct cursor body;
    uint32_t kind;

    while (ring->tail < until && agent_ring_next(ring, &kind, &body))
        continue;
}

void agent_ring_reopen(struct agent_ring *ring, bool wants_gpu)
{
    struct ring_header *shared = ring->shared;
    uint32_t activations = __atomic_load_n(&shared->stop, __ATOMIC_RELAXED) / STOP_ACTIVATION_UNIT;

    __atomic_fetch_and(&shared->head, ~(uint64_t)HEAD_LOCK, __ATOMIC_RELAXED);
    ring->tail = __atomic_load_n(&shared->tail, __ATOMIC_ACQUIRE) & ~(AGENT_MESSAGE_ALIGN - 1ULL);
    recover_rewind(ring);
    /* A killed collector may have left a message partly zeroed. */
    uint64_t half_read_bytes = __atomic_load_n(&shared->next_tail, __ATOMIC_RELAXED) - ring->tail;

    ring->is_corrupt = !message_fits(ring, half_read_bytes);
    if (ring->is_corrupt)
        return;
    consume_bytes(ring, half_read_bytes);
    discard_all(ring);
    for (size_t i = 0; i < AGENT_COUNTERS; i++)
        __atomic_store_n(&shared->lost[i], 0, __ATOMIC_RELAXED);
    __atomic_store_n(&shared->stop,
                     (activations + 1) * STOP_ACTIVATION_UNIT | (wants_gpu ? 0 : STOP_NO_GPU),
                     __ATOMIC_SEQ_CST);
    wake_agent(ring);
}

void agent_ring_trim(struct agent_ring *ring)
{
    discard_all(ring);
    uint64_t head = ring->tail;

    /* Lock the head. That fails if a thread is in the middle of writing a message. */
    if (!__atomic_compare_exchange_n(&ring->shared->head, &head, head | HEAD_LOCK, false,
                                     __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
        return;
    size_t page_bytes = (size_t)getpagesize();

    madvise((char *)ring->shared + page_bytes, AGENT_RING_OFFSET + ring->capacity - page_bytes,
            MADV_REMOVE);
    __atomic_store_n(&ring->shared->head, head, __ATOMIC_RELEASE);
}
