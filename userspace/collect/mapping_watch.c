// SPDX-License-Identifier: BSD-2-Clause
#include "collect/mapping_watch.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/cursor.h"
#include "base/vector.h"

#define RING_BYTES (128U << 10) /* about a thousand mappings between two drains */

struct cpu_ring {
    struct perf_event_mmap_page *page; /* the mapping keeps the event open */
    size_t size_bytes;
};

struct mapping_watch {
    VECTOR(struct cpu_ring) rings;
};

static int open_ring(int cpu, struct cpu_ring *ring)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .size = sizeof(attributes),
        .mmap = 1,
    };
    AUTO_CLOSE int fd =
        (int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);

    if (fd < 0)
        return errno;
    ring->size_bytes = (size_t)getpagesize() + RING_BYTES;
    ring->page = mmap(NULL, ring->size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    return ring->page == MAP_FAILED ? errno : 0;
}

struct error *mapping_watch_create(struct mapping_watch **out)
{
    struct mapping_watch *watch = allocate(1, sizeof(*watch));

    for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++) {
        struct cpu_ring ring = {0};
        int failure = open_ring(cpu, &ring);

        if (!failure) {
            vector_push(&watch->rings, ring);
        } else if (failure != ENODEV) { /* that CPU is offline */
            mapping_watch_destroy(watch);
            return error_system(failure, "cannot watch for libraries being loaded");
        }
    }
    *out = watch;
    return NULL;
}

void mapping_watch_destroy(struct mapping_watch *watch)
{
    vector_for_each (ring, &watch->rings)
        munmap(ring->page, ring->size_bytes);
    vector_deinit(&watch->rings);
    free(watch);
}

static void copy_from_ring(const struct perf_event_mmap_page *page, uint64_t position, size_t size,
                           void *out)
{
    const char *data = (const char *)page + page->data_offset;
    size_t offset = position % page->data_size,
           before_wrap = min_u64(size, page->data_size - offset);

    memcpy(mempcpy(out, data + offset, before_wrap), data, size - before_wrap);
}

static uint64_t drain_ring(struct perf_event_mmap_page *page, mapping_sink *sink, void *context)
{
    uint64_t head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE), tail = page->data_tail;
    uint64_t lost = 0;

    for (struct perf_event_header header; tail < head; tail += header.size) {
        uint8_t bytes[UINT16_MAX];

        copy_from_ring(page, tail, sizeof(header), &header);
        copy_from_ring(page, tail, header.size, bytes);
        struct cursor body = cursor_over(bytes, header.size);
        cursor_slice(&body, sizeof(header));

        if (header.type == PERF_RECORD_MMAP) {
            struct {
                uint32_t pid, tid;
                uint64_t address, length, offset;
            } mapping;

            cursor_copy(&body, sizeof(mapping), &mapping);
            sink(context, mapping.pid, cursor_string(&body));
        } else if (header.type == PERF_RECORD_LOST) {
            struct {
                uint64_t id, count;
            } loss;

            cursor_copy(&body, sizeof(loss), &loss);
            lost += loss.count;
        }
    }
    __atomic_store_n(&page->data_tail, tail, __ATOMIC_RELEASE);
    return lost;
}

uint64_t mapping_watch_drain(struct mapping_watch *watch, mapping_sink *sink, void *context)
{
    uint64_t lost = 0;

    vector_for_each (ring, &watch->rings)
        lost += drain_ring(ring->page, sink, context);
    return lost;
}
