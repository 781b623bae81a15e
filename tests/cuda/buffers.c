// SPDX-License-Identifier: BSD-2-Clause
#include "buffers.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORKER_PERIOD_US 20000
#define KEPT_BUFFER_ODDS 16

enum flush {
    PERIODIC,
    PLAIN,
    FORCED
};

struct unfinished {
    uint64_t *times; /* the start and the end, in the buffer */
    uint64_t start;
    uint64_t end;
    uint64_t ready_ns;
    struct unfinished *next;
};

struct buffer {
    uint8_t *bytes;
    size_t size;
    size_t used;
    pthread_t thread;
    bool is_full;
    uint64_t ready_ns;
    struct unfinished *unfinished;
    struct buffer *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t delivery = PTHREAD_MUTEX_INITIALIZER;
static struct buffer *buffers; /* the newest first, which is how they are returned */
static CUpti_BuffersCallbackRequestFunc request_buffer;
static CUpti_BuffersCallbackCompleteFunc complete_buffer;
static bool is_zeroed, has_requested, is_flushed = true;
static unsigned seed = 1;
static size_t dropped;

void double_misuse(const char *what)
{
    fprintf(stderr, "CUPTI double: %s\n", what);
    abort();
}

#define PLAIN_RECORD(type)                                                                         \
    {                                                                                              \
        sizeof(type)                                                                               \
    }
#define GPU_RECORD(type)                                                                           \
    {                                                                                              \
        sizeof(type), offsetof(type, start)                                                        \
    }

static const struct {
    size_t size;
    size_t times_offset;
} layouts[CUPTI_ACTIVITY_KIND_COUNT] = {
    [CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL] = GPU_RECORD(kernel_record),
    [CUPTI_ACTIVITY_KIND_MEMCPY] = GPU_RECORD(copy_record),
    [CUPTI_ACTIVITY_KIND_MEMCPY2] = GPU_RECORD(peer_copy_record),
    [CUPTI_ACTIVITY_KIND_MEMSET] = GPU_RECORD(memset_record),
    [CUPTI_ACTIVITY_KIND_GRAPH_TRACE] = GPU_RECORD(graph_record),
    [CUPTI_ACTIVITY_KIND_RUNTIME] = PLAIN_RECORD(CUpti_ActivityAPI),
    [CUPTI_ACTIVITY_KIND_DRIVER] = PLAIN_RECORD(CUpti_ActivityAPI),
    [CUPTI_ACTIVITY_KIND_INTERNAL_LAUNCH_API] = PLAIN_RECORD(CUpti_ActivityAPI),
    [CUPTI_ACTIVITY_KIND_DEVICE] = PLAIN_RECORD(device_record),
    [CUPTI_ACTIVITY_KIND_MEMORY2] = PLAIN_RECORD(memory_record),
    [CUPTI_ACTIVITY_KIND_OVERHEAD] = PLAIN_RECORD(overhead_record),
    [CUPTI_ACTIVITY_KIND_NAME] = PLAIN_RECORD(CUpti_ActivityName),
};

static size_t stride_of(const void *record)
{
    return layouts[((const CUpti_Activity *)record)->kind].size + FUTURE_BYTES;
}

CUptiResult buffers_next_record(uint8_t *buffer, size_t valid_bytes, CUpti_Activity **record)
{
    uint8_t *next = *record ? (uint8_t *)*record + stride_of(*record) : buffer;

    if (next >= buffer + valid_bytes)
        return CUPTI_ERROR_MAX_LIMIT_REACHED;
    *record = (CUpti_Activity *)next;
    return CUPTI_SUCCESS;
}

/* The iterator is the one part of the real library that works with no GPU. */
static void compare_with_real_iterator(const struct buffer *buffer)
{
    const char *path = getenv("DOUBLE_ITERATOR");
    CUpti_Activity *ours = NULL, *theirs = NULL;

    if (!path)
        return;
    void *real = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    __typeof__(&cuptiActivityGetNextRecord) next =
        real ? dlsym(real, "cuptiActivityGetNextRecord") : NULL;

    if (!next || dlsym(real, "double_is_recording"))
        double_misuse("DOUBLE_ITERATOR is not NVIDIA's libcupti");
    for (CUptiResult result = CUPTI_SUCCESS; result == CUPTI_SUCCESS;) {
        result = buffers_next_record(buffer->bytes, buffer->used, &ours);
        if (next(buffer->bytes, buffer->used, &theirs) != result || (!result && ours != theirs))
            double_misuse("NVIDIA's iterator finds other records in a buffer than were written");
        if (!result)
            double_note("walked kind=%d", theirs->kind);
    }
}

static void deliver(struct buffer *buffer, uint64_t now_ns)
{
    while (buffer->unfinished) {
        struct unfinished *record = buffer->unfinished;

        record->times[0] = record->start;
        record->times[1] = record->ready_ns > now_ns ? 0 : record->end;
        buffer->unfinished = record->next;
        free(record);
    }
    compare_with_real_iterator(buffer);
    complete_buffer(NULL, 0, buffer->bytes, buffer->size, buffer->used);
    free(buffer);
}

static void flush(enum flush how)
{
    struct buffer *due = NULL, **due_end = &due;

    pthread_mutex_lock(&delivery);
    pthread_mutex_lock(&lock);
    uint64_t now_ns = double_now_ns();

    is_flushed |= how == FORCED;
    for (struct buffer **link = &buffers; *link;) {
        struct buffer *buffer = *link;

        if (how == FORCED || (buffer->ready_ns <= now_ns && (how == PLAIN || buffer->is_full))) {
            *link = buffer->next;
            buffer->next = NULL;
            *due_end = buffer;
            due_end = &buffer->next;
        } else {
            link = &buffer->next;
        }
    }
    pthread_mutex_unlock(&lock);
    for (struct buffer *next; due; due = next) {
        next = due->next;
        deliver(due, now_ns);
    }
    pthread_mutex_unlock(&delivery);
}

void buffers_flush(bool is_forced)
{
    if (!__atomic_load_n(&has_requested, __ATOMIC_RELAXED))
        double_misuse("a flush before any buffer was requested can deadlock");
    flush(is_forced ? FORCED : PLAIN);
}

bool buffers_are_flushed(void)
{
    return is_flushed;
}

void buffers_abandon(void)
{
    static struct buffer *abandoned;

    pthread_mutex_lock(&lock);
    for (struct buffer *buffer; (buffer = buffers); abandoned = buffer) {
        buffers = buffer->next;
        buffer->next = abandoned;
    }
    pthread_mutex_unlock(&lock);
}

static void *run_worker(void *unused)
{
    sigset_t all;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    for (;;) {
        usleep(WORKER_PERIOD_US);
        flush(PERIODIC);
    }
    return NULL;
}

void buffers_set_callbacks(CUpti_BuffersCallbackRequestFunc on_request,
                           CUpti_BuffersCallbackCompleteFunc complete)
{
    pthread_t worker;

    pthread_mutex_lock(&lock);
    if (!request_buffer)
        pthread_create(&worker, NULL, run_worker, NULL);
    request_buffer = on_request;
    complete_buffer = complete;
    pthread_mutex_unlock(&lock);
}

void buffers_expect_zeroed(bool is_promised)
{
    is_zeroed = is_promised;
}

/* Called with the lock held and on the job's thread, as in the real CUPTI. */
static bool request(struct buffer *fresh)
{
    size_t max_records = 1;

    request_buffer(&fresh->bytes, &fresh->size, &max_records);
    __atomic_store_n(&has_requested, true, __ATOMIC_RELAXED);
    if (!fresh->bytes && !SINCE(12_9))
        double_misuse("declining a buffer can crash this release");
    if (!fresh->bytes)
        return false;
    if ((uintptr_t)fresh->bytes % ACTIVITY_RECORD_ALIGNMENT || max_records)
        double_misuse("a buffer is misaligned, or limits its records");
    if (is_zeroed &&
        (fresh->bytes[0] || memcmp(fresh->bytes, fresh->bytes + 1, fresh->size - 1) != 0))
        double_misuse("a buffer that was promised to be zeroed is not");
    return true;
}

static struct buffer *add_buffer(void)
{
    struct buffer fresh = {.thread = pthread_self(), .next = buffers};
    /* NOLINTNEXTLINE(cert-msc30-c,cert-msc50-cpp): seeded on purpose */
    long kept = double_setting("DOUBLE_KEEP_BUFFERS") ?: rand_r(&seed) % KEPT_BUFFER_ODDS == 0;

    while (kept-- > 0) /* a negative setting keeps none */
        request(&(struct buffer){0});
    if (!request(&fresh))
        return NULL;
    buffers = malloc(sizeof(fresh));
    *buffers = fresh;
    return buffers;
}

static bool is_for_this_thread(const struct buffer *buffer)
{
    return !buffer->is_full && (!SINCE(13_0) || pthread_equal(buffer->thread, pthread_self()));
}

/* Until the work has ended, its record has no times. */
static void hold_back(struct buffer *buffer, uint64_t *times, uint64_t ready_ns)
{
    struct unfinished *unfinished = malloc(sizeof(*unfinished));

    *unfinished = (struct unfinished){times, times[0], times[1], ready_ns, buffer->unfinished};
    times[0] = times[1] = 0;
    buffer->unfinished = unfinished;
    buffer->ready_ns = ready_ns > buffer->ready_ns ? ready_ns : buffer->ready_ns;
}

void buffers_add(const void *record, uint64_t ready_ns)
{
    CUpti_ActivityKind kind = ((const CUpti_Activity *)record)->kind;

    pthread_mutex_lock(&lock);
    struct buffer *buffer = buffers;
    while (buffer && !is_for_this_thread(buffer))
        buffer = buffer->next;
    if (buffer && buffer->used + stride_of(record) > buffer->size)
        buffer->is_full = true;
    if (!buffer || buffer->is_full)
        buffer = request_buffer ? add_buffer() : NULL;

    if (buffer) {
        uint8_t *slot = memset(buffer->bytes + buffer->used, 0xff, stride_of(record));

        memcpy(slot, record, layouts[kind].size);
        buffer->used += stride_of(record);
        if (ready_ns)
            hold_back(buffer, (void *)(slot + layouts[kind].times_offset), ready_ns);
    } else {
        buffers_drop();
    }
    is_flushed = false;
    pthread_mutex_unlock(&lock);
}

void buffers_drop(void)
{
    __atomic_fetch_add(&dropped, 1, __ATOMIC_RELAXED);
}

size_t buffers_take_dropped(void)
{
    return __atomic_exchange_n(&dropped, 0, __ATOMIC_RELAXED);
}
