// SPDX-License-Identifier: BSD-2-Clause
/* Reads perf's side-band records, and turns them into address space changes. */
#include "collect/stacks/mapping_events.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/sysinfo.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/cursor.h"
#include "base/vector.h"
#include "collect/proc/procfs.h"

/*
 * The largest ring holds about 3,000 mappings. With many CPUs the rings can be smaller, because
 * each CPU sees fewer mappings.
 */
#define MAX_RING_BYTES (512U << 10)
#define MIN_RING_BYTES (64U << 10)
#define TARGET_TOTAL_BYTES (16U << 20)

struct mapping_events {
    struct perf_buffer *buffer;
    int64_t clock_offset_ns; /* added to perf's times, which ignore time namespaces */
    uint64_t lost;
    VECTOR(struct space_change) changes; /* read, but not yet delivered */
};

static size_t ring_bytes(void)
{
    size_t size_bytes = MAX_RING_BYTES;

    while (size_bytes > MIN_RING_BYTES && size_bytes * (size_t)get_nprocs() > TARGET_TOTAL_BYTES)
        size_bytes /= 2;
    return size_bytes;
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

/*
 * The result's pid is 0 if the record changes no address space, as when a thread starts or exits.
 */
static struct space_change parse_change(const struct perf_event_header *header, struct cursor *body)
{
    struct {
        uint32_t pid, parent_pid, tid;
    } task;

    if (header->type == PERF_RECORD_MMAP2)
        return parse_mapping(body);
    cursor_copy(body, sizeof(task), &task);
    if (header->type == PERF_RECORD_COMM && (header->misc & PERF_RECORD_MISC_COMM_EXEC))
        return (struct space_change){.kind = SPACE_REPLACED, .pid = task.pid};
    if (header->type == PERF_RECORD_FORK && task.tid == task.pid)
        return (struct space_change){
            .kind = SPACE_FORKED, .pid = task.pid, .parent_pid = task.parent_pid};
    if (header->type == PERF_RECORD_EXIT && task.tid == task.pid)
        return (struct space_change){.kind = SPACE_ENDED, .pid = task.pid};
    return (struct space_change){0};
}

static enum bpf_perf_event_ret read_record(void *context, int cpu, struct perf_event_header *header)
{
    struct mapping_events *events = context;
    struct cursor body = cursor_over(header + 1, header->size - sizeof(*header));
    struct {
        uint64_t id, count;
    } loss;
    uint64_t time_ns;

    if (header->type == PERF_RECORD_LOST) {
        cursor_copy(&body, sizeof(loss), &loss);
        events->lost += loss.count;
        return LIBBPF_PERF_EVENT_CONT;
    }
    struct space_change change = parse_change(header, &body);

    memcpy(&time_ns, (char *)header + header->size - sizeof(time_ns), sizeof(time_ns));
    change.time_ns = time_ns + (uint64_t)events->clock_offset_ns;
    vector_push(&events->changes, change);
    return LIBBPF_PERF_EVENT_CONT;
}

/* Returns NULL with errno set on failure. */
static struct perf_buffer *open_rings(struct mapping_events *events, size_t pages)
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
    /* libbpf requires a map to store the events in. Nothing else uses the map. */
    AUTO_CLOSE int map_fd = bpf_map_create(BPF_MAP_TYPE_PERF_EVENT_ARRAY, "stallplane", sizeof(int),
                                           sizeof(int), (uint32_t)libbpf_num_possible_cpus(), NULL);

    if (map_fd < 0)
        return NULL;
    return perf_buffer__new_raw(map_fd, pages, &attributes, read_record, events, NULL);
}

struct error *mapping_events_create(struct mapping_events **out)
{
    AUTO_FREE struct mapping_events *events = allocate(1, sizeof(*events));
    size_t pages = ring_bytes() / (size_t)getpagesize();

    events->clock_offset_ns = process_clock_offset_ns((uint32_t)getpid());
    /*
     * Retry with smaller rings: without CAP_IPC_LOCK, all of a user's collectors share one
     * allowance of locked memory.
     */
    while (!(events->buffer = open_rings(events, pages)) && errno == EPERM && pages > 1)
        pages /= 2;
    if (!events->buffer)
        return error_system(errno, "cannot watch for libraries being loaded");
    *out = take(events);
    return NULL;
}

void mapping_events_destroy(struct mapping_events *events)
{
    perf_buffer__free(events->buffer);
    vector_for_each (change, &events->changes)
        free(change->path);
    vector_deinit(&events->changes);
    free(events);
}

int mapping_events_wake_fd(const struct mapping_events *events)
{
    return perf_buffer__epoll_fd(events->buffer);
}

static int compare_changes(const void *left, const void *right)
{
    const struct space_change *a = left, *b = right;

    return COMPARE(a->time_ns, b->time_ns);
}

uint64_t mapping_events_drain(struct mapping_events *events, space_change_sink *sink, void *context)
{
    uint64_t until_ns = monotonic_ns();

    events->lost = 0;
    perf_buffer__consume(events->buffer);
    vector_sort(&events->changes, compare_changes);
    /*
     * Hold back the changes that were made during this drain. An earlier change that they depend on
     * may have gone into a ring that had already been read.
     */
    size_t count = vector_partition(&events->changes, change, change->time_ns <= until_ns);

    for (size_t i = 0; i < count; i++) {
        if (events->changes.items[i].pid)
            sink(context, &events->changes.items[i]);
        free(events->changes.items[i].path);
    }
    vector_remove(&events->changes, 0, count);
    return events->lost;
}
