// SPDX-License-Identifier: BSD-2-Clause
#include "collect/mapping_watch.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/cursor.h"
#include "base/vector.h"
#include "collect/procfs.h"

/* The largest holds about three thousand mappings. With many CPUs, each sees fewer. */
#define LARGEST_RING_BYTES (512U << 10)
#define SMALLEST_RING_BYTES (64U << 10)
#define TOTAL_BYTES (16U << 20)

struct cpu_ring {
    int fd;
    struct perf_event_mmap_page *page;
    size_t size_bytes;
};

struct mapping_watch {
    int epoll_fd;
    int64_t clock_offset_ns; /* perf's clock knows nothing of time namespaces */
    VECTOR(struct cpu_ring) rings;
    VECTOR(struct space_change) changes; /* of the drain under way */
};

static size_t ring_bytes(void)
{
    size_t size_bytes = LARGEST_RING_BYTES;

    while (size_bytes > SMALLEST_RING_BYTES && size_bytes * (size_t)get_nprocs() > TOTAL_BYTES)
        size_bytes /= 2;
    return size_bytes;
}

static int open_ring(int epoll_fd, int cpu, struct cpu_ring *ring)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .size = sizeof(attributes),
        .sample_type = PERF_SAMPLE_TIME,
        .sample_id_all = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
        .watermark = 1,
        .wakeup_watermark = 1,
        .mmap = 1,
        .mmap2 = 1,
        .comm = 1,
        .comm_exec = 1,
        .task = 1,
    };
    AUTO_CLOSE int fd =
        (int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);

    if (fd < 0 || epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN}) < 0)
        return errno;
    ring->size_bytes = (size_t)getpagesize() + ring_bytes();
    ring->page = mmap(NULL, ring->size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (ring->page == MAP_FAILED)
        return errno;
    ring->fd = take_fd(&fd);
    return 0;
}

struct error *mapping_watch_create(struct mapping_watch **out)
{
    struct mapping_watch *watch = allocate(1, sizeof(*watch));

    watch->clock_offset_ns = process_clock_offset_ns((uint32_t)getpid());
    watch->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++) {
        struct cpu_ring ring = {0};
        int failure = open_ring(watch->epoll_fd, cpu, &ring);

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
    vector_for_each (ring, &watch->rings) {
        munmap(ring->page, ring->size_bytes);
        close(ring->fd);
    }
    close_indirect(&watch->epoll_fd);
    vector_deinit(&watch->rings);
    vector_deinit(&watch->changes);
    free(watch);
}

int mapping_watch_wake_fd(const struct mapping_watch *watch)
{
    return watch->epoll_fd;
}

static void copy_from_ring(const struct perf_event_mmap_page *page, uint64_t position, size_t size,
                           void *out)
{
    const char *data = (const char *)page + page->data_offset;
    size_t offset = position % page->data_size,
           before_wrap = min_u64(size, page->data_size - offset);

    memcpy(mempcpy(out, data + offset, before_wrap), data, size - before_wrap);
}

static struct space_change parse_mapping(struct cursor *body)
{
    struct {
        uint32_t pid, tid;
        uint64_t address, length, offset;
        uint32_t major, minor;
        uint64_t inode, generation;
        uint32_t protection, flags;
    } mapping;

    cursor_copy(body, sizeof(mapping), &mapping);
    return (struct space_change){
        .kind = SPACE_MAPPED,
        .pid = mapping.pid,
        .address = mapping.address,
        .size_bytes = mapping.length,
        .offset = mapping.offset,
        .device = makedev(mapping.major, mapping.minor),
        .inode = mapping.inode,
        .path = copy_string(cursor_string(body)),
    };
}

/* Has no pid unless the record is a change. A thread that comes or goes is none. */
static struct space_change parse_change(const struct perf_event_header *header, struct cursor *body)
{
    struct {
        uint32_t pid, parent_pid, tid;
    } task;

    if (header->type == PERF_RECORD_MMAP2)
        return parse_mapping(body);
    cursor_copy(body, sizeof(task), &task);
    if (header->type == PERF_RECORD_COMM && (header->misc & PERF_RECORD_MISC_COMM_EXEC))
        return (struct space_change){SPACE_REPLACED, .pid = task.pid};
    if (header->type == PERF_RECORD_FORK && task.tid == task.pid)
        return (struct space_change){SPACE_FORKED, .pid = task.pid, .parent_pid = task.parent_pid};
    if (header->type == PERF_RECORD_EXIT && task.tid == task.pid)
        return (struct space_change){SPACE_ENDED, .pid = task.pid};
    return (struct space_change){0};
}

static uint64_t drain_ring(struct mapping_watch *watch, struct perf_event_mmap_page *page,
                           uint64_t until_ns)
{
    uint64_t head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE), tail = page->data_tail;
    uint64_t lost = 0, time_ns;

    for (struct perf_event_header header; tail < head; tail += header.size) {
        uint8_t bytes[UINT16_MAX];

        copy_from_ring(page, tail, sizeof(header), &header);
        copy_from_ring(page, tail + header.size - sizeof(time_ns), sizeof(time_ns), &time_ns);
        time_ns += (uint64_t)watch->clock_offset_ns;
        if (time_ns > until_ns) /* what led up to it may be in a ring that we have passed */
            break;
        copy_from_ring(page, tail, header.size, bytes);
        struct cursor body = cursor_over(bytes, header.size);
        cursor_slice(&body, sizeof(header));

        if (header.type == PERF_RECORD_LOST) {
            struct {
                uint64_t id, count;
            } loss;

            cursor_copy(&body, sizeof(loss), &loss);
            lost += loss.count;
            continue;
        }
        struct space_change change = parse_change(&header, &body);
        change.time_ns = time_ns;
        vector_push(&watch->changes, change);
    }
    __atomic_store_n(&page->data_tail, tail, __ATOMIC_RELEASE);
    return lost;
}

static int compare_changes(const void *left, const void *right)
{
    const struct space_change *a = left, *b = right;

    return COMPARE(a->time_ns, b->time_ns);
}

uint64_t mapping_watch_drain(struct mapping_watch *watch, space_change_sink *sink, void *context)
{
    uint64_t until_ns = monotonic_ns(), lost = 0;

    vector_for_each (ring, &watch->rings)
        lost += drain_ring(watch, ring->page, until_ns);
    vector_sort(&watch->changes, compare_changes);
    vector_for_each (change, &watch->changes) {
        if (change->pid)
            sink(context, change);
        free(change->path);
    }
    watch->changes.count = 0;
    return lost;
}
