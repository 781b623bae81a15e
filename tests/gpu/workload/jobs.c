// SPDX-License-Identifier: BSD-2-Clause
#include <err.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <signal.h>
#include <stallplane.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "device.h"
#include "scenarios.h"

#define STEPS 20
#define COPY_BYTES 65536

static void begin_step(int number)
{
    char name[32];

    snprintf(name, sizeof(name), "step %d", number);
    nvtxRangePushA(name);
}

static void launch_many(int count, uint64_t duration_ns)
{
    for (int i = 0; i < count; i++)
        launch(duration_ns);
}

/* Says, by its own clock, when each kernel was launched and when each step's sync returned. */
void run_known(const char *unused)
{
    void *pinned;

    open_device();
    MUST(cuMemHostAlloc, &pinned, COPY_BYTES, 0);
    for (int step = 1; step <= STEPS; step++) {
        uint64_t launched_ns[11];

        usleep(30000); /* so that the run spans several flushes */
        begin_step(step);
        for (int i = 0; i < 10; i++) {
            launched_ns[i] = monotonic_ns();
            launch(KNOWN_KERNEL_NS);
        }
        MUST(cuMemcpyHtoDAsync, device.memory, pinned, COPY_BYTES, device.stream);
        MUST(cuMemsetD8Async, device.memory, 0, COPY_BYTES, device.stream);
        MUST(cuMemcpyDtoHAsync, pinned, device.memory, COPY_BYTES, device.stream);
        launched_ns[10] = monotonic_ns();
        launch(KNOWN_KERNEL_NS);
        synchronize();
        uint64_t synced_ns = monotonic_ns();

        nvtxRangePop();
        for (int i = 0; i <= 10; i++)
            printf("between %lu %lu\n", launched_ns[i], synced_ns);
    }
    say("tid", (uint64_t)gettid());
    say("steps", STEPS);
    say("copies", 2UL * STEPS);
    say("copy_bytes", 2UL * STEPS * COPY_BYTES);
    say("memsets", STEPS);
}

/* Python's workers skip the exit handlers, and those of C programs run them. */
static void fork_worker(bool runs_handlers)
{
    pid_t worker = fork();
    int status = -1;

    if (worker == 0) {
        nvtxRangePushA("in a worker");
        nvtxRangePop();
        (runs_handlers ? exit : _exit)(0);
    }
    if (worker < 0 || waitpid(worker, &status, 0) < 0 || status != 0)
        errx(1, "a worker that called %s ended with wait status %d",
             runs_handlers ? "exit" : "_exit", status);
}

/* The last kernels end just before the process does, so only a flush at exit delivers them. */
void run_exit(const char *how)
{
    open_device();
    for (int i = 0; i < 4; i++) {
        launch_many(25, 100 * MICROSECOND);
        if (is_word(how, "fork"))
            fork_worker(i >= 2);
    }
    synchronize();
    if (is_word(how, "reset")) {
        MUST(cudaSetDevice, 0);
        MUST(cudaDeviceReset);
    }
    if (is_word(how, "kill")) {
        say("kernels", device.kernels);
        sleep(1);
        raise(SIGKILL);
    }
}

static volatile sig_atomic_t was_told_to_end;

static void note_end(int signal)
{
    was_told_to_end = true;
}

void run_steady(const char *unused)
{
    signal(SIGTERM, note_end);
    open_device();
    say("ready", 1);
    while (!was_told_to_end) {
        launch_many(10, MILLISECOND);
        synchronize();
    }
}

void run_busy(const char *unused)
{
    open_device();
    for (int i = 0; i < (device.is_double ? 100 : 250); i++) {
        launch_many(10, MILLISECOND);
        synchronize();
    }
}

static void *launch_from_thread(void *unused)
{
    MUST(cudaSetDevice, 0);
    must_succeed("cudaLaunchKernel", launch_through_runtime(10 * MICROSECOND));
    return NULL;
}

/* Every way to queue work, among the polls that the tracer filters out. */
void run_mixed(const char *unused)
{
    static char pageable[COPY_BYTES];

    open_device();
    must_succeed("loading and launching through the runtime", open_runtime());
    struct graph graph = make_graph(5, true);
    void *memory = (void *)device.memory;

    for (int step = 1; step <= STEPS; step++) {
        pthread_t thread;

        begin_step(step);
        launch(10 * MICROSECOND);
        must_succeed("cudaLaunchKernel", launch_through_runtime(10 * MICROSECOND));
        launch_graph(graph);
        MUST(cudaGraphLaunch, graph.executable, device.stream);
        device.kernels += graph.kernels;
        MUST(cudaMemsetAsync, memory, 0, COPY_BYTES, device.stream);
        MUST(cudaMemcpyAsync, memory, pageable, COPY_BYTES, cudaMemcpyHostToDevice, device.stream);
        must_succeed("pthread_create", pthread_create(&thread, NULL, launch_from_thread, NULL));
        pthread_join(thread, NULL);
        for (int poll = 0; poll < 10; poll++) {
            TRY(cudaStreamQuery, device.stream);
            TRY(cuStreamQuery, device.stream);
        }
        synchronize();
        nvtxRangePop();
    }
}

void start_own_recording(const char *logdir)
{
    static bool is_loaded;
    struct stallplane_options options = STALLPLANE_DEFAULT_OPTIONS;

    if (!is_loaded)
        load_library("libstallplane.so"); /* by our run path */
    is_loaded = true;
    options.host_tracer_level = 0;
    MUST(stallplane_start, logdir, &options);
}

void stop_own_recording(void)
{
    MUST(stallplane_stop, true);
}

void run_twice(const char *unused)
{
    open_device();
    struct graph graph = make_graph(5, false);

    for (int capture = 0; capture < 2; capture++) {
        start_own_recording(capture ? "second-capture" : "first-capture");
        device.kernels = 0;
        for (int i = 0; i < STEPS; i++) {
            launch(0);
            launch_graph(graph);
        }
        synchronize();
        stop_own_recording();
    }
}

static void compute_on_host(uint64_t duration_ns)
{
    for (uint64_t until_ns = monotonic_ns() + duration_ns; monotonic_ns() < until_ns;)
        continue;
}

static void wait_for_input(useconds_t duration_us)
{
    nvtxRangePushA("enumerate(DataLoader)#");
    usleep(duration_us);
    nvtxRangePop();
}

static void plant(const char *cause)
{
    static char pageable[DEVICE_MEMORY_BYTES];

    if (is_word(cause, "launch_bound")) {
        for (int i = 0; i < 500; i++) {
            compute_on_host(30 * MICROSECOND);
            launch(2 * MICROSECOND);
        }
    } else if (is_word(cause, "gpu_sync")) {
        for (int i = 0; i < 40; i++) {
            launch(300 * MICROSECOND);
            synchronize();
            compute_on_host(200 * MICROSECOND);
        }
    } else if (is_word(cause, "gpu_copy")) {
        if (!pageable[0])
            memset(pageable, 1, sizeof(pageable));
        for (int i = 0; i < 3; i++)
            MUST(cuMemcpyHtoDAsync, device.memory, pageable, sizeof(pageable), device.stream);
        launch(MILLISECOND);
    } else if (is_word(cause, "loader")) {
        wait_for_input(20000);
        launch(2 * MILLISECOND);
    } else { /* healthy: a wait for input that the last step's kernels hide */
        wait_for_input(10000);
        launch_many(10, 3 * MILLISECOND);
    }
}

void run_planted(const char *cause)
{
    open_device();
    for (int step = 1; step <= STEPS; step++) {
        begin_step(step);
        plant(cause);
        nvtxRangePop();
    }
    synchronize();
    say("steps", STEPS);
}
