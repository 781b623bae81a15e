// SPDX-License-Identifier: BSD-2-Clause
#include "buffers.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORKER_PERIOD_US 20000

enum flush {
    PERIODIC,
    PLAIN,
    FORCED
};

struct unfinished {
    uint64_t *end;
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
static bool is_zeroed, has_requested;
static size_t dropped;

void double_misuse(const char *what)
{
    fprintf(stderr, "CUPTI double: %s\n", what);
    abort();
}

size_t record_size(CUpti_ActivityKind kind)
{
    switch (kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        return sizeof(CUpti_ActivityKernel10);
    case CUPTI_ACTIVITY_KIND_MEMCPY:
        return sizeof(CUpti_ActivityMemcpy6);
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
        return sizeof(CUpti_ActivityMemcpyPtoP4);
    case CUPTI_ACTIVITY_KIND_MEMSET:
        return sizeof(CUpti_ActivityMemset4);
    case CUPTI_ACTIVITY_KIND_RUNTIME:
    case CUPTI_ACTIVITY_KIND_DRIVER:
        return sizeof(CUpti_ActivityAPI);
    case CUPTI_ACTIVITY_KIND_DEVICE:
        return sizeof(CUpti_ActivityDevice5);
    case CUPTI_ACTIVITY_KIND_STREAM:
        return sizeof(CUpti_ActivityStream);
    default:
        return 0;
    }
}

static uint64_t *end_of(void *record)
{
    switch (((CUpti_Activity *)record)->kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        return (void *)((char *)record + offsetof(CUpti_ActivityKernel10, end));
    case CUPTI_ACTIVITY_KIND_MEMCPY:
        return (void *)((char *)record + offsetof(CUpti_ActivityMemcpy6, end));
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
        return (void *)((char *)record + offsetof(CUpti_ActivityMemcpyPtoP4, end));
    default:
        return (void *)((char *)record + offsetof(CUpti_ActivityMemset4, end));
    }
}

static void deliver(struct buffer *buffer, uint64_t now_ns)
{
    while (buffer->unfinished) {
        struct unfinished *record = buffer->unfinished;

        if (record->ready_ns > now_ns)
            *record->end = 0;
        buffer->unfinished = record->next;
        free(record);
    }
    complete_buffer(NULL, 0, buffer->bytes, buffer->size, buffer->used);
    free(buffer);
}

static void flush(enum flush how)
{
    struct buffer *due = NULL, **due_end = &due;

    pthread_mutex_lock(&delivery);
    pthread_mutex_lock(&lock);
    uint64_t now_ns = double_now_ns();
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

void buffers_set_callbacks(CUpti_BuffersCallbackRequestFunc request,
                           CUpti_BuffersCallbackCompleteFunc complete)
{
    pthread_t worker;

    pthread_mutex_lock(&lock);
    if (!request_buffer)
        pthread_create(&worker, NULL, run_worker, NULL);
    request_buffer = request;
    complete_buffer = complete;
    pthread_mutex_unlock(&lock);
}

void buffers_expect_zeroed(bool is_promised)
{
    is_zeroed = is_promised;
}

/* Called with the lock held, on the job's thread, as the real one does. */
static struct buffer *add_buffer(void)
{
    struct buffer fresh = {.thread = pthread_self(), .next = buffers};
    size_t max_records = 1;

    request_buffer(&fresh.bytes, &fresh.size, &max_records);
    __atomic_store_n(&has_requested, true, __ATOMIC_RELAXED);
    if (!fresh.bytes)
        return NULL;
    if ((uintptr_t)fresh.bytes % ACTIVITY_RECORD_ALIGNMENT || max_records)
        double_misuse("a buffer is misaligned, or limits its records");
    if (is_zeroed && (fresh.bytes[0] || memcmp(fresh.bytes, fresh.bytes + 1, fresh.size - 1) != 0))
        double_misuse("a buffer that was promised to be zeroed is not");
    buffers = malloc(sizeof(fresh));
    *buffers = fresh;
    return buffers;
}

void buffers_add(const void *record, uint64_t ready_ns)
{
    size_t size = record_size(((const CUpti_Activity *)record)->kind);

    pthread_mutex_lock(&lock);
    struct buffer *buffer = buffers;
    while (buffer && (buffer->is_full || !pthread_equal(buffer->thread, pthread_self())))
        buffer = buffer->next;
    if (buffer && buffer->used + size > buffer->size)
        buffer->is_full = true;
    if (!buffer || buffer->is_full)
        buffer = add_buffer();

    if (buffer) {
        void *slot = memcpy(buffer->bytes + buffer->used, record, size);

        buffer->used += size;
        if (ready_ns) {
            struct unfinished *unfinished = malloc(sizeof(*unfinished));

            *unfinished = (struct unfinished){end_of(slot), ready_ns, buffer->unfinished};
            buffer->unfinished = unfinished;
            buffer->ready_ns = ready_ns > buffer->ready_ns ? ready_ns : buffer->ready_ns;
        }
    } else {
        buffers_drop();
    }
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
