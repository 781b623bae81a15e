// SPDX-License-Identifier: BSD-2-Clause
#include <err.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "device.h"
#include "scenarios.h"

/* These two are the agent's. */
#define BUFFER_BYTES (128U << 10)
#define FLUSH_PERIOD_US 250000

#define KIND(name) (UINT64_C(1) << CUPTI_ACTIVITY_KIND_##name)
#define KERNELS KIND(CONCURRENT_KERNEL)
#define TRANSFERS (KIND(MEMCPY) | KIND(MEMSET))
#define EVERYTHING (KERNELS | TRANSFERS | KIND(RUNTIME) | KIND(DRIVER))

/* A buffer is preceded by the number of the client that lent it. */
#define HEADER_BYTES 8
enum client {
    FIRST_CLIENT,
    SECOND_CLIENT,
};

static struct {
    pthread_mutex_t lock;
    uint64_t lent[2];
    uint64_t returned[2][2]; /* by lender, then by receiver */
    uint64_t kernels;
    uint64_t untimed;
    uint64_t timed_before_loss;
    uint64_t longest_delay_ns; /* from a kernel's end to its delivery */
    uint64_t devices;
    uint64_t released_bytes;
} seen = {PTHREAD_MUTEX_INITIALIZER};

static void lend(enum client client, uint8_t **buffer, size_t *size, size_t *max_records)
{
    uint8_t *memory = calloc(1, HEADER_BYTES + BUFFER_BYTES);

    if (!memory)
        err(1, "cannot lend a buffer");
    *memory = (uint8_t)client;
    *buffer = memory + HEADER_BYTES;
    *size = BUFFER_BYTES;
    *max_records = 0;
    __atomic_fetch_add(&seen.lent[client], 1, __ATOMIC_RELAXED);
}

static void count_kernel(const CUpti_ActivityKernel9 *kernel, uint64_t now_ns)
{
    if (kernel->start && kernel->end >= kernel->start)
        seen.longest_delay_ns = max_u64(seen.longest_delay_ns, sub_sat(now_ns, kernel->end));
    else if (!seen.untimed++)
        seen.timed_before_loss = seen.kernels;
    seen.kernels++;
}

static void receive(enum client client, uint8_t *buffer, size_t valid_size)
{
    uint64_t now_ns = clock_ns(CLOCK_REALTIME);
    CUpti_Activity *record = NULL;

    if (!buffer)
        return;
    pthread_mutex_lock(&seen.lock);
    seen.returned[buffer[-HEADER_BYTES]][client]++;
    while (TRY(cuptiActivityGetNextRecord, buffer, valid_size, &record) == CUPTI_SUCCESS) {
        const CUpti_ActivityMemory4 *memory = (const void *)record;

        if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
            count_kernel((const void *)record, now_ns);
        else if (record->kind == CUPTI_ACTIVITY_KIND_DEVICE)
            seen.devices++;
        else if (record->kind == CUPTI_ACTIVITY_KIND_MEMORY2 &&
                 memory->memoryOperationType == CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE)
            seen.released_bytes += memory->bytes;
    }
    pthread_mutex_unlock(&seen.lock);
    free(buffer - HEADER_BYTES);
}

static void lend_as_first(uint8_t **buffer, size_t *size, size_t *max_records)
{
    lend(FIRST_CLIENT, buffer, size, max_records);
}

static void lend_as_second(uint8_t **buffer, size_t *size, size_t *max_records)
{
    lend(SECOND_CLIENT, buffer, size, max_records);
}

static void receive_as_first(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                             size_t valid_size)
{
    receive(FIRST_CLIENT, buffer, valid_size);
}

static void receive_as_second(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                              size_t valid_size)
{
    receive(SECOND_CLIENT, buffer, valid_size);
}

static void ignore_callback(void *data, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                            const void *details)
{
}

static CUpti_SubscriberHandle subscriber;

/* In the agent's order. A pool limit of 0 leaves CUPTI's own. */
static void start_cupti(uint64_t kinds, size_t pool_limit)
{
    load_library(getenv("STALLPLANE_CUPTI") ?: getenv(CUPTI_VARIABLE));
    MUST(cuptiSubscribe, &subscriber, ignore_callback, NULL);
    MUST(cuptiSetThreadIdType, CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
    if (pool_limit)
        MUST(cuptiActivitySetAttribute, CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT,
             &(size_t){sizeof(pool_limit)}, &pool_limit);
    MUST(cuptiActivityRegisterCallbacks, lend_as_first, receive_as_first);
    for (unsigned kind = 0; kind < 64; kind++)
        if (kinds >> kind & 1)
            MUST(cuptiActivityEnable, kind);
}

static void stop_cupti(uint64_t kinds)
{
    size_t dropped = 0;

    synchronize();
    for (unsigned kind = 0; kind < 64; kind++)
        if (kinds >> kind & 1)
            MUST(cuptiActivityDisable, kind);
    MUST(cuptiActivityFlushAll, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    TRY(cuptiActivityGetNumDroppedRecords, NULL, 0, &dropped);
    MUST(cuptiUnsubscribe, subscriber);
    say("dropped", dropped);
    say("delivered", seen.kernels);
}

#define BATCH 500 /* fewer than the launch queue holds, so that no launch waits for the GPU */

static bool has_runtime;

/* As a framework does it, with a query before each launch and a check after. */
static void launch_batch(uint64_t duration_ns)
{
    for (int i = 0, id; i < BATCH; i++) {
        if (has_runtime) {
            MUST(cudaGetDevice, &id);
            launch_through_runtime(duration_ns);
            MUST(cudaGetLastError);
        } else {
            launch(duration_ns);
        }
    }
}

/* Means, since the cost of a new buffer falls on one launch in thousands. */
static void measure_cost(void)
{
    uint64_t batches = device.is_double ? 1 : 40, launching_ns = 0;

    for (uint64_t i = 0; i < batches; i++) {
        uint64_t began_ns = monotonic_ns();

        launch_batch(0);
        launching_ns += monotonic_ns() - began_ns;
        synchronize();
    }
    uint64_t began_ns = monotonic_ns();

    for (uint64_t i = 0; i < batches; i++) {
        launch_batch(20 * MICROSECOND);
        synchronize();
    }
    say("step_ns", (monotonic_ns() - began_ns) / batches);
    say("launch_ns", launching_ns / batches / BATCH);
}

/* With no mode, whatever traces this does so from outside. */
void run_cost(const char *mode)
{
    bool stops_first = is_word(mode, "stopped") || is_word(mode, "finalized");
    uint64_t kinds = is_word(mode, "kernels") ? KERNELS : 0;

    if (stops_first || is_word(mode, "all"))
        kinds = EVERYTHING;
    if (kinds)
        start_cupti(kinds, 0);
    open_device();
    has_runtime = open_runtime() == 0;
    say("has_runtime", has_runtime);
    if (is_word(mode, "ended"))
        start_own_recording("scratch-cost-ended");
    launch_batch(0);
    synchronize();
    if (is_word(mode, "ended"))
        stop_own_recording();
    if (stops_first)
        stop_cupti(kinds);
    if (is_word(mode, "finalized"))
        MUST(cuptiFinalize);
    launch_batch(0); /* whatever CUPTI had patched is put back */
    synchronize();
    measure_cost();
    if (kinds && !stops_first)
        stop_cupti(kinds);
}

static uint64_t free_device_bytes(void)
{
    size_t free_bytes, total_bytes;

    MUST(cuMemGetInfo, &free_bytes, &total_bytes);
    return free_bytes;
}

/* With a pool of 8, others saw timestamps turn to 0 after about 900,000 of a graph's kernels. */
void run_replay(const char *kinds_word)
{
    uint64_t kinds = KERNELS | (is_word(kinds_word, "transfers") ? TRANSFERS : 0);
    uint64_t wanted = device.is_double ? 20000 : 1500000;

    start_cupti(kinds, 8);
    open_device();
    struct graph graph = make_graph(100, true);
    uint64_t free_bytes = free_device_bytes();

    for (unsigned launches = 1; device.kernels < wanted; launches++) {
        launch_graph(graph);
        if (launches % 100 == 0) {
            synchronize();
            MUST(cuptiActivityFlushAll, 0);
        }
    }
    say("grown_bytes", sub_sat(free_bytes, free_device_bytes()));
    stop_cupti(kinds);
    say("untimed", seen.untimed);
    say("timed_before_loss", seen.timed_before_loss);
}

void run_takeover(const char *unused)
{
    start_cupti(EVERYTHING, 0);
    open_device();
    launch_batch(0);
    synchronize();
    say("result", (uint64_t)TRY(cuptiActivityRegisterCallbacks, lend_as_second, receive_as_second));
    launch_batch(0);
    stop_cupti(EVERYTHING);
    say("lent", seen.lent[FIRST_CLIENT]);
    say("back_to_first", seen.returned[FIRST_CLIENT][FIRST_CLIENT]);
    say("back_to_second", seen.returned[FIRST_CLIENT][SECOND_CLIENT]);
}

/* Two things that the agent takes for granted. */
void run_assumptions(const char *unused)
{
    start_cupti(KERNELS | KIND(MEMORY2), 0);
    open_device();
    launch(0);
    synchronize();
    for (int dump = 0; dump < 2; dump++) {
        seen.devices = 0;
        MUST(cuptiActivityEnableAndDump, CUPTI_ACTIVITY_KIND_DEVICE);
        MUST(cuptiActivityFlushAll, 0);
        say(dump ? "second_dump" : "first_dump", seen.devices);
    }
    MUST(cuMemFree, device.memory);
    stop_cupti(KERNELS | KIND(MEMORY2) | KIND(DEVICE));
    say("freed_bytes", DEVICE_MEMORY_BYTES);
    say("released_bytes", seen.released_bytes);
}

/* Naming a kernel that hangs rests on a forced flush returning it, with no end. */
void run_held(const char *unused)
{
    open_device();
    start_cupti(KERNELS | KIND(DRIVER), 0);
    for (int i = 0; i < 7; i++)
        launch(i == 4 ? SECOND : MILLISECOND);
    usleep(200000);
    MUST(cuptiActivityFlushAll, 0);
    say("plain_kernels", seen.kernels);
    MUST(cuptiActivityFlushAll, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    say("forced_kernels", seen.kernels);
    say("forced_untimed", seen.untimed);
    stop_cupti(KERNELS | KIND(DRIVER));
}

static bool is_load_over;

static void *flush_periodically(void *unused)
{
    uint64_t longest_ns = 0;

    while (!__atomic_load_n(&is_load_over, __ATOMIC_RELAXED)) {
        usleep(FLUSH_PERIOD_US);
        uint64_t began_ns = monotonic_ns();

        MUST(cuptiActivityFlushAll, 0);
        longest_ns = max_u64(longest_ns, monotonic_ns() - began_ns);
    }
    say("longest_flush_ns", longest_ns);
    return NULL;
}

/* The worst case: the GPU never drains, and its kernels are too long to fill a buffer soon. */
void run_flush(const char *unused)
{
    pthread_t flusher;

    start_cupti(KERNELS | TRANSFERS, 0);
    open_device();
    launch(0);
    must_succeed("pthread_create", pthread_create(&flusher, NULL, flush_periodically, NULL));
    uint64_t began_ns = monotonic_ns(), load_ns = device.is_double ? 300 * MILLISECOND : 4 * SECOND;

    for (uint64_t queued_ns = 0; queued_ns < load_ns; queued_ns += MILLISECOND) {
        while (began_ns + queued_ns > monotonic_ns() + 50 * MILLISECOND)
            usleep(1000);
        launch(MILLISECOND);
    }
    __atomic_store_n(&is_load_over, true, __ATOMIC_RELAXED);
    pthread_join(flusher, NULL);
    stop_cupti(KERNELS | TRANSFERS);
    say("load_ns", load_ns);
    say("longest_delay_ns", seen.longest_delay_ns);
}
