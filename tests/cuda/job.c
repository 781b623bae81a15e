// SPDX-License-Identifier: BSD-2-Clause
/*
 * cuda-job STEPS [sync] [nvtx] [extras] [fork] [takeover [same_clock]] [linger] [_exit]
 *
 * A scripted GPU job. Each step waits for input, then queues more work than it waits for: from two
 * threads, on two streams, through both APIs and a graph. Prints its threads' ids.
 */
#include <dlfcn.h>
#include <err.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stallplane.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "double.h"

#define MILLISECOND UINT64_C(1000000)
#define RIVAL_BUFFER_BYTES (1 << 16)
#define RUNTIME(name) .runtime_id = CUPTI_RUNTIME_TRACE_CBID_##name
#define DRIVER(name) .driver_id = CUPTI_DRIVER_TRACE_CBID_##name

static char **words;
static pthread_barrier_t turn;

static bool was_asked(const char *word)
{
    for (char **at = words; *at; at++)
        if (strcmp(*at, word) == 0)
            return true;
    return false;
}

static struct double_op kernel(const char *name, uint32_t stream, uint64_t duration_ns)
{
    return (struct double_op){CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                              .stream = stream,
                              .duration_ns = duration_ns,
                              .name = name,
                              .grid = {8, 2, 1},
                              .block = {256, 1, 1},
                              .registers = 32};
}

static void launch(struct double_call call, struct double_op op)
{
    call.ops = &op;
    call.op_count = 1;
    double_submit(&call);
}

static void *run_backward(void *unused)
{
    printf("backward_tid %d\n", gettid());
    for (;;) {
        pthread_barrier_wait(&turn);
        launch((struct double_call){DRIVER(cuLaunchKernel)},
               kernel("triton_backward", 7, 5 * MILLISECOND));
        pthread_barrier_wait(&turn);
    }
    return NULL;
}

/* 6 kernels of 13 ms in all, 2 copies of 5,096 bytes, and a memset. */
static void queue_work(void)
{
    struct double_op graph[] = {kernel("node", 7, MILLISECOND), kernel(NULL, 7, MILLISECOND),
                                kernel("instant", 7, 0)};

    launch((struct double_call){RUNTIME(cudaMemcpyAsync_v3020)},
           (struct double_op){CUPTI_ACTIVITY_KIND_MEMCPY, .stream = 7, .duration_ns = 1000,
                              .bytes = 4096, .direction = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD,
                              .from = CUPTI_ACTIVITY_MEMORY_KIND_PINNED,
                              .to = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE});
    launch((struct double_call){RUNTIME(cudaMemcpyPeerAsync_v4000)},
           (struct double_op){CUPTI_ACTIVITY_KIND_MEMCPY2, .stream = 7, .duration_ns = 1000,
                              .bytes = 1000, .direction = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP});
    launch((struct double_call){RUNTIME(cudaMemsetAsync_v3020)},
           (struct double_op){CUPTI_ACTIVITY_KIND_MEMSET, .stream = 7, .duration_ns = 1000,
                              .bytes = 64});
    launch((struct double_call){RUNTIME(cudaLaunchKernel_v7000), DRIVER(cuLaunchKernel)},
           kernel("_ZN5model7forwardIfEEvPT_i", 7, 4 * MILLISECOND));
    launch((struct double_call){RUNTIME(cudaLaunchKernel_ptsz_v7000)},
           kernel("side", 9, 2 * MILLISECOND));
    double_submit(
        &(struct double_call){RUNTIME(cudaGraphLaunch_v10000), .ops = graph, .op_count = 3});
    for (int poll = 0; poll < 100; poll++)
        double_submit(&(struct double_call){RUNTIME(cudaEventQuery_v3020)});
    pthread_barrier_wait(&turn);
    pthread_barrier_wait(&turn);
}

/* A kernel with a long name and no launch call, two stalls, and 3 MiB that are soon given back. */
static void do_extras(void)
{
    static char long_name[2000];
    uint64_t scratch = double_allocate(0, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE, 3 << 20);

    memset(long_name, 'n', sizeof(long_name) - 1);
    launch((struct double_call){0}, kernel(long_name, 11, MILLISECOND));
    double_stall(CUPTI_ACTIVITY_OVERHEAD_DRIVER_COMPILER, MILLISECOND);
    double_stall(CUPTI_ACTIVITY_OVERHEAD_COMMAND_BUFFER_FULL, MILLISECOND);
    double_submit(&(struct double_call){RUNTIME(cudaStreamWaitEvent_v3020)});
    double_submit(&(struct double_call){RUNTIME(cudaFreeAsync_v11020)});
    double_free(scratch);
}

/* Like a DataLoader's worker, except that it runs the exit handlers too. */
static void run_worker(void)
{
    int status;

    fflush(stdout);
    if (fork() == 0) {
        nvtxRangePushA("in a worker");
        nvtxRangePop();
        exit(0);
    }
    if (wait(&status) < 0 || status != 0)
        errx(1, "a forked worker failed");
}

static uint64_t other_clock(void)
{
    return double_now_ns() * 3;
}

static void lend_buffer(uint8_t **buffer, size_t *size, size_t *max_records)
{
    *size = RIVAL_BUFFER_BYTES;
    *max_records = 0;
    *buffer = memset(malloc(*size), 0xaa, *size);
}

/* The job does not link CUPTI, so that the tracer has to find it. */
static void *cupti_function(const char *name)
{
    void *function = dlsym(dlopen("libcupti.so.13", RTLD_LAZY | RTLD_NOLOAD), name);

    if (!function)
        errx(1, "CUPTI is not loaded");
    return function;
}

#define CUPTI(function) ((__typeof__(&(function)))cupti_function(#function))

static int rivals_kernels;

static void count_kernels(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                          size_t used)
{
    /* Like Kineto, ignores buffers that it did not allocate. */
    for (CUpti_Activity *record = NULL;
         size == RIVAL_BUFFER_BYTES && !CUPTI(cuptiActivityGetNextRecord)(buffer, used, &record);)
        rivals_kernels += record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
}

/*
 * Uses CUPTI without subscribing, like the newest torch.profiler, but through dlsym. See also
 * rival.c.
 */
static void start_rival(void)
{
    if (!was_asked("same_clock"))
        CUPTI(cuptiActivityRegisterTimestampCallback)(other_clock);
    CUPTI(cuptiActivityRegisterCallbacks)(lend_buffer, count_kernels);
    CUPTI(cuptiActivityEnable)(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
}

static void stop_rival(void)
{
    CUPTI(cuptiActivityDisable)(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    CUPTI(cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    printf("rivals_kernels %d\n", rivals_kernels);
}

static void linger(void)
{
    bool (*is_recording)(void) = cupti_function("double_is_recording");

    puts("lingering");
    fflush(stdout);
    for (int i = 0; i < 3000 && is_recording(); i++)
        usleep(10000);
    printf("cupti %s\n", is_recording() ? "on" : "off");
}

static void run_step(long number)
{
    bool is_nvtx = was_asked("nvtx");

    if (is_nvtx) {
        nvtxRangePushA("step");
    } else {
        stallplane_step_begin(number);
        stallplane_input_begin();
    }
    usleep(20000);
    if (!is_nvtx)
        stallplane_input_end();
    queue_work();
    if (was_asked("extras"))
        do_extras();
    if (was_asked("sync"))
        cuCtxSynchronize();
    if (is_nvtx)
        nvtxRangePop();
    else
        stallplane_step_end();
}

int main(int argc, char **argv)
{
    long steps = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    pthread_t backward;

    words = argv;
    cuInit(0);
    printf("main_tid %d\n", gettid());
    pthread_barrier_init(&turn, NULL, 2);
    pthread_create(&backward, NULL, run_backward, NULL);
    for (long step = 1; step <= steps; step++) {
        run_step(step);
        if (was_asked("fork"))
            run_worker();
        if (was_asked("takeover") && step == steps / 2)
            start_rival();
    }
    cuCtxSynchronize();
    if (was_asked("takeover"))
        stop_rival();
    if (was_asked("linger"))
        linger();
    fflush(stdout);
    if (was_asked("_exit"))
        _exit(0);
    return 0;
}
