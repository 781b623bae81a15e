// SPDX-License-Identifier: BSD-2-Clause
/* Reads PERF_RECORD_SWITCH from a dummy event on one thread. */
#include "collect/sampler/switch_log.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#define DATA_PAGES 2 /* with 4 KiB pages, room for 256 waits between two sweeps */

/* With sample_id_all and PERF_SAMPLE_TIME. */
struct switch_record {
    struct perf_event_header header;
    uint64_t time_ns;
};

static size_t ring_bytes(void)
{
    return (1 + DATA_PAGES) * (size_t)getpagesize();
}

int switch_log_open(struct switch_log *log, uint32_t tid)
{
    struct perf_event_attr attributes = {
        .size = sizeof(attributes),
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .sample_type = PERF_SAMPLE_TIME,
        .sample_id_all = 1,
        .context_switch = 1,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
    /* The mapping keeps the event alive, so the descriptor is not needed. */
    AUTO_CLOSE int fd =
        (int)syscall(SYS_perf_event_open, &attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    void *ring =
        fd < 0 ? MAP_FAILED : mmap(NULL, ring_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (ring == MAP_FAILED)
        return errno;
    log->ring = ring;
    return 0;
}

void switch_log_close(struct switch_log *log)
{
    if (log->ring)
        munmap(take(log->ring), ring_bytes());
}

static void add_switch(struct cycle_builder *cycles, uint16_t misc, uint64_t time_ns)
{
    struct period *last = cycles->hints.count ? vector_last(&cycles->hints) : NULL;

    if (last && last->end_ns == UINT64_MAX)
        last->end_ns = time_ns;
    if ((misc & PERF_RECORD_MISC_SWITCH_OUT) && !(misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT))
        vector_push(&cycles->hints, (struct period){.start_ns = time_ns, .end_ns = UINT64_MAX});
}

void switch_log_drain(struct switch_log *log, struct cycle_builder *cycles)
{
    if (!log->ring)
        return;
    const char *data = (const char *)log->ring + log->ring->data_offset;
    uint64_t head = __atomic_load_n(&log->ring->data_head, __ATOMIC_ACQUIRE);
    uint64_t size = log->ring->data_size;

    /* Records are made of aligned words, so no word wraps around the end. */
    for (uint64_t tail = log->ring->data_tail; tail < head;) {
        struct switch_record record;

        memcpy(&record.header, data + tail % size, sizeof(record.header));
        memcpy(&record.time_ns, data + (tail + sizeof(record.header)) % size,
               sizeof(record.time_ns));
        if (record.header.type == PERF_RECORD_SWITCH)
            add_switch(cycles, record.header.misc, record.time_ns);
        else if (record.header.type == PERF_RECORD_LOST)
            cycles->hints.count = 0;
        tail += max_u64(record.header.size, sizeof(record.header));
    }
    __atomic_store_n(&log->ring->data_tail, head, __ATOMIC_RELEASE);
}
