// SPDX-License-Identifier: BSD-2-Clause
#include "double.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define STREAMS 256
#define LAUNCH_LAG_NS 10000
#define MAX_ALLOCATIONS 4096
#define ADDRESS_SHIFT 36
#define DEFAULT_STREAM 7
#define GRAPH_ID 2

void (*double_listener)(const struct double_call *call);
const struct double_hooks *double_hooks;
const char *double_device_name = "Simulated GPU";

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t stream_free_ns[STREAMS];
static uint64_t device_free_ns;
static uint32_t last_correlation = UINT32_MAX - 100; /* so that every job sees the ids wrap */
static struct double_allocation allocations[MAX_ALLOCATIONS]; /* addresses are used again */

static __thread uint32_t own_pid, own_tid;

static void forget_ids(void)
{
    own_pid = own_tid = 0;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_ids);
}

uint32_t double_pid(void)
{
    return own_pid ?: (own_pid = (uint32_t)getpid());
}

uint32_t double_tid(void)
{
    return own_tid ?: (own_tid = (uint32_t)gettid());
}

long double_setting(const char *variable)
{
    return strtol(getenv(variable) ?: "0", NULL, 10);
}

void double_note(const char *format, ...)
{
    const char *path = getenv("DOUBLE_LEDGER");
    int fd = path ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666) : -1;
    char line[256];
    va_list arguments;

    if (fd < 0)
        return;
    va_start(arguments, format);
    vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);
    dprintf(fd, "%d %s\n", getpid(), line);
    close(fd);
}

uint64_t double_now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void double_sleep_until(uint64_t time_ns)
{
    struct timespec until = {(time_t)(time_ns / 1000000000), (long)(time_ns % 1000000000)};

    while (double_now_ns() < time_ns)
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

void double_name_device(const char *name)
{
    double_device_name = name;
}

static void inject(void)
{
    const char *path = getenv("CUDA_INJECTION64_PATH");
    void *library = path && *path ? dlopen(path, RTLD_NOW) : NULL;
    int (*initialize)(void) = library ? dlsym(library, "InitializeInjection") : NULL;

    double_note("init tid=%d", gettid());
    if (initialize && initialize() != 1)
        abort();
    if (double_hooks && !double_setting("DOUBLE_EARLY_DEVICES"))
        double_hooks->on_driver_start();
}

static bool is_initialised;

CUresult cuInit(unsigned int Flags)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, inject);
    is_initialised = true;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *pctx)
{
    *pctx = NULL;
    return is_initialised ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDriverGetVersion(int *driverVersion)
{
    *driverVersion = (int)double_setting("DOUBLE_DRIVER_VERSION") ?: 13000;
    return CUDA_SUCCESS;
}

static void schedule(struct double_op *op, uint64_t launch_ns)
{
    uint64_t *free_ns = &stream_free_ns[op->stream % STREAMS];

    if (!op->start_ns) {
        uint64_t lag_ns = (uint64_t)double_setting("DOUBLE_LAG_MS") * 1000000 ?: LAUNCH_LAG_NS;

        op->start_ns = *free_ns > launch_ns + lag_ns ? *free_ns : launch_ns + lag_ns;
    }
    *free_ns = op->start_ns + op->duration_ns;
    if (*free_ns > device_free_ns)
        device_free_ns = *free_ns;
}

uint32_t double_graph_of(const struct double_call *call)
{
    return call->runtime_id == CUPTI_RUNTIME_TRACE_CBID_cudaGraphLaunch_v10000 ||
                   call->driver_id == CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch
               ? GRAPH_ID
               : 0;
}

void double_submit(struct double_call *call)
{
    call->start_ns = call->start_ns ?: double_now_ns();
    pthread_mutex_lock(&lock);
    last_correlation += 3;
    call->correlation = last_correlation ?: ++last_correlation;
    for (size_t i = 0; i < call->op_count; i++)
        schedule(&call->ops[i], call->start_ns);
    pthread_mutex_unlock(&lock);
    call->end_ns = call->end_ns ?: double_now_ns();
    for (const struct double_op *op = call->ops; op < call->ops + call->op_count; op++)
        double_note("op kind=%d correlation=%u tid=%d launch_ns=%" PRIu64 " start_ns=%" PRIu64
                    " duration_ns=%" PRIu64 " stream=%u bytes=%" PRIu64 " graph=%u",
                    op->kind, call->correlation, double_tid(), call->start_ns, op->start_ns,
                    op->duration_ns, op->stream, op->bytes, double_graph_of(call));
    if (double_listener)
        double_listener(call);
}

static void await_device(uint32_t runtime_id, uint32_t driver_id)
{
    struct double_call call = {runtime_id, driver_id, double_now_ns()};

    pthread_mutex_lock(&lock);
    uint64_t until_ns = device_free_ns;
    pthread_mutex_unlock(&lock);
    double_sleep_until(until_ns);
    double_submit(&call);
}

CUresult cuCtxSynchronize(void)
{
    await_device(0, CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize);
    return CUDA_SUCCESS;
}

static void note_memory(const struct double_allocation *allocation, bool is_release)
{
    double_note("memory kind=%d device=%u change=%s%" PRIu64, allocation->kind, allocation->device,
                is_release ? "-" : "", allocation->bytes);
    if (double_hooks)
        double_hooks->on_memory(allocation, is_release);
}

uint64_t double_allocate(uint32_t device, CUpti_ActivityMemoryKind kind, uint64_t bytes)
{
    uint64_t slot = 1;

    pthread_mutex_lock(&lock);
    while (allocations[slot].address)
        if (++slot == MAX_ALLOCATIONS)
            abort();
    allocations[slot] = (struct double_allocation){slot << ADDRESS_SHIFT, bytes, device, kind};
    pthread_mutex_unlock(&lock);
    note_memory(&allocations[slot], false);
    double_submit(&(struct double_call){CUPTI_RUNTIME_TRACE_CBID_cudaMalloc_v3020});
    return slot << ADDRESS_SHIFT;
}

void double_free(uint64_t address)
{
    struct double_allocation *allocation = &allocations[address >> ADDRESS_SHIFT];

    await_device(CUPTI_RUNTIME_TRACE_CBID_cudaFree_v3020, CUPTI_DRIVER_TRACE_CBID_cuMemFree_v2);
    note_memory(allocation, true);
    pthread_mutex_lock(&lock);
    allocation->address = 0;
    pthread_mutex_unlock(&lock);
}

void double_run_out_of_memory(void)
{
    double_submit(&(struct double_call){CUPTI_RUNTIME_TRACE_CBID_cudaMalloc_v3020,
                                        .result = CUDA_ERROR_OUT_OF_MEMORY});
}

void double_stall(uint32_t overhead_kind, uint64_t duration_ns)
{
    uint64_t start_ns = double_now_ns();

    double_sleep_until(start_ns + duration_ns);
    if (double_hooks)
        double_hooks->on_stall(overhead_kind, start_ns, start_ns + duration_ns);
}

void double_reset_device(void)
{
    if (double_hooks)
        double_hooks->on_reset();
}

void double_launch_kernel(uint64_t duration_ns, uint32_t stream)
{
    struct double_op op = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .stream = stream,
                           .duration_ns = duration_ns, .name = "kernel"};

    double_submit(&(struct double_call){
        .driver_id = CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, .ops = &op, .op_count = 1});
}

void double_launch_internal(uint64_t duration_ns)
{
    struct double_op op = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .stream = DEFAULT_STREAM,
                           .duration_ns = duration_ns, .name = "internal"};

    double_submit(&(struct double_call){.is_internal = true, .ops = &op, .op_count = 1});
}

void double_run_kernel(uint64_t duration_ns)
{
    double_launch_kernel(duration_ns, DEFAULT_STREAM);
    cuCtxSynchronize();
}

void double_upload(uint64_t bytes, uint64_t duration_ns, bool is_pageable)
{
    struct double_op op = {
        CUPTI_ACTIVITY_KIND_MEMCPY,
        .stream = DEFAULT_STREAM,
        .duration_ns = duration_ns,
        .bytes = bytes,
        .direction = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD,
        .from =
            is_pageable ? CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE : CUPTI_ACTIVITY_MEMORY_KIND_PINNED,
        .to = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
    };
    struct double_call call = {CUPTI_RUNTIME_TRACE_CBID_cudaMemcpyAsync_v3020,
                               .start_ns = double_now_ns(), .ops = &op, .op_count = 1};

    if (is_pageable) {
        pthread_mutex_lock(&lock);
        schedule(&op, call.start_ns);
        pthread_mutex_unlock(&lock);
        double_sleep_until(op.start_ns + duration_ns);
    }
    double_submit(&call);
}
