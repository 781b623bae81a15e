// SPDX-License-Identifier: BSD-2-Clause
#include "double.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#define STREAMS 256
#define LAUNCH_LAG_NS 10000

void (*double_listener)(const struct double_call *call);
const char *double_device_name = "Simulated GPU";

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t stream_free_ns[STREAMS];
static uint64_t device_free_ns;
static uint32_t last_correlation = UINT32_MAX - 100; /* so that every job sees the ids wrap */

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
    void *library = path ? dlopen(path, RTLD_NOW) : NULL;
    int (*initialize)(void) = library ? dlsym(library, "InitializeInjection") : NULL;

    if (initialize && initialize() != 1)
        abort();
}

CUresult cuInit(unsigned int Flags)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, inject);
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *driverVersion)
{
    *driverVersion = (int)strtol(getenv("DOUBLE_DRIVER_VERSION") ?: "13000", NULL, 10);
    return CUDA_SUCCESS;
}

static void schedule(struct double_op *op, uint64_t launch_ns)
{
    uint64_t *free_ns = &stream_free_ns[op->stream % STREAMS];

    if (!op->start_ns)
        op->start_ns = *free_ns > launch_ns + LAUNCH_LAG_NS ? *free_ns : launch_ns + LAUNCH_LAG_NS;
    *free_ns = op->start_ns + op->duration_ns;
    if (*free_ns > device_free_ns)
        device_free_ns = *free_ns;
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
    if (double_listener)
        double_listener(call);
}

CUresult cuCtxSynchronize(void)
{
    struct double_call call = {.driver_id = CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize,
                               .start_ns = double_now_ns()};

    pthread_mutex_lock(&lock);
    uint64_t until_ns = device_free_ns;
    pthread_mutex_unlock(&lock);
    double_sleep_until(until_ns);
    double_submit(&call);
    return CUDA_SUCCESS;
}

void double_run_kernel(uint64_t duration_ns)
{
    struct double_op op = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .stream = 7,
                           .duration_ns = duration_ns, .name = "kernel"};

    double_submit(&(struct double_call){
        .driver_id = CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, .ops = &op, .op_count = 1});
    cuCtxSynchronize();
}
