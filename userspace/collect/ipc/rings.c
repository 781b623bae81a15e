// SPDX-License-Identifier: BSD-2-Clause
/* Sizes, creates and drains the BPF ring buffers. */
#include "collect/ipc/rings.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/epoll.h>

#include "base/clock.h"
#include "formats/probe_events.h"

/* A CPU that switches tasks heavily makes about 40 MB/s of events, drained every 10 ms. */
#define BYTES_PER_CPU (512 << 10)
/*
 * A ring is mapped twice, so it counts double in resident memory. The daemon's own recordings
 * therefore use the smallest size.
 */
#define MIN_RING_BYTES (2U * PROBE_WAKE_BYTES)
#define MAX_MONITOR_RINGS 4U
#define TASKS_PER_DRAIN 128 /* each task makes at most 11 KB of events */

struct rings {
    uint32_t count;
    int epoll_fd;
    struct {
        int fd;
        struct ring_buffer *reader;
    } each[PROBE_MAX_RINGS];

    /* The state of the current drain. */
    event_sink *sink;
    void *context;
    uint64_t until_ns;
    size_t delivered;
};

uint32_t rings_count(enum collector_role role)
{
    long cpus = sysconf(_SC_NPROCESSORS_ONLN);
    uint32_t count = 1, max_count = role == ROLE_MONITOR ? MAX_MONITOR_RINGS : PROBE_MAX_RINGS;

    while (count < max_count && 2L * count <= cpus)
        count *= 2;
    return count;
}

static int deliver(void *context, void *event, size_t size_bytes)
{
    struct rings *rings = context;
    const struct event_header *header = event;

    rings->sink(rings->context, event, size_bytes);
    rings->delivered++;
    /* A negative result makes libbpf stop reading this ring. */
    return header->time_ns > rings->until_ns ? -EAGAIN : 0;
}

/* Returns the size of each ring. The kernel requires a power of two. */
static uint32_t ring_bytes(uint64_t buffer_bytes, uint32_t count)
{
    uint32_t size_bytes = MIN_RING_BYTES;

    if (!buffer_bytes)
        buffer_bytes =
            max_u64(DEFAULT_BUFFER_BYTES, (uint64_t)sysconf(_SC_NPROCESSORS_ONLN) * BYTES_PER_CPU);
    while (UINT64_C(2) * size_bytes * count <= min_u64(buffer_bytes, MAX_BUFFER_BYTES))
        size_bytes *= 2;
    return size_bytes;
}

struct error *rings_create(enum collector_role role, uint64_t buffer_bytes, int table_fd,
                           struct rings **out)
{
    struct rings *rings = allocate(1, sizeof(*rings));
    uint32_t count = rings_count(role);
    uint32_t size_bytes = role == ROLE_RECORDING ? ring_bytes(buffer_bytes, count) : MIN_RING_BYTES;

    rings->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    for (uint32_t i = 0; i < count; i++) {
        int fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "stallplane", 0, 0, size_bytes, NULL);

        rings->count++;
        rings->each[i].fd = fd;
        if (fd >= 0 && bpf_map_update_elem(table_fd, &i, &fd, BPF_ANY) == 0)
            rings->each[i].reader = ring_buffer__new(fd, deliver, rings, NULL);
        /* Use edge triggering, or any unread event would wake the collector. */
        if (!rings->each[i].reader ||
            epoll_ctl(rings->epoll_fd, EPOLL_CTL_ADD, fd,
                      &(struct epoll_event){.events = EPOLLIN | EPOLLET}) < 0) {
            struct error *error =
                error_system(errno, "cannot make a ring buffer of %u MiB", size_bytes >> 20);

            rings_destroy(rings);
            return error;
        }
    }
    *out = rings;
    return NULL;
}

void rings_destroy(struct rings *rings)
{
    for (uint32_t i = 0; i < rings->count; i++) {
        ring_buffer__free(rings->each[i].reader);
        close_indirect(&rings->each[i].fd);
    }
    close_indirect(&rings->epoll_fd);
    free(rings);
}

size_t rings_drain(struct rings *rings, event_sink *sink, void *context)
{
    struct epoll_event wake_ups[PROBE_MAX_RINGS];

    epoll_wait(rings->epoll_fd, wake_ups, PROBE_MAX_RINGS, 0); /* only to clear the wake-ups */
    rings->sink = sink;
    rings->context = context;
    rings->until_ns = monotonic_ns();
    rings->delivered = 0;
    for (uint32_t i = 0; i < rings->count; i++)
        ring_buffer__consume(rings->each[i].reader);
    return rings->delivered;
}

int rings_wake_fd(const struct rings *rings)
{
    return rings->epoll_fd;
}

struct error *rings_run_iterator(int fd, struct rings *rings, event_sink *sink, void *context)
{
    char reported[TASKS_PER_DRAIN]; /* the iterator writes a byte for each task that it reports */

    /* The kernel returns EAGAIN when an iterator has run for a long time with no output. */
    for (ssize_t result; (result = read(fd, reported, sizeof(reported)));) {
        if (result > 0 && sink)
            rings_drain(rings, sink, context);
        else if (result < 0 && errno != EAGAIN && errno != EINTR)
            return error_system(errno, "cannot iterate over the kernel's tasks");
    }
    return NULL;
}
