// SPDX-License-Identifier: BSD-2-Clause
#include "device.h"

#include <dlfcn.h>
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "formats/array_length.h"

__asm__(".pushsection .rodata\n"
        "spin_ptx: .incbin \"tests/gpu/workload/spin.ptx\"\n"
        ".byte 0\n"
        ".popsection");
extern const char spin_ptx[] __attribute__((visibility("hidden")));

struct device device;

static void *libraries[4];

static bool try_library(const char *path)
{
    size_t slot = 0;

    while (slot < ARRAY_LENGTH(libraries) - 1 && libraries[slot])
        slot++;
    libraries[slot] = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    return libraries[slot] != NULL;
}

void load_library(const char *path)
{
    if (!path || !try_library(path))
        errx(1, "%s", path ? dlerror() : "no library was named (use the bundle's `run`)");
}

static void *look_up(const char *name)
{
    void *function = NULL;

    for (size_t i = 0; !function && i < ARRAY_LENGTH(libraries) && libraries[i]; i++)
        function = dlsym(libraries[i], name);
    return function;
}

void *find_function(const char *name)
{
    void *function = look_up(name);

    if (!function)
        errx(1, "no library has %s", name);
    return function;
}

void must_succeed(const char *function, int result)
{
    if (result)
        errx(1, "%s returned %d", function, result);
}

void start_driver(void)
{
    if (getenv(CUDART_VARIABLE))
        load_library(getenv(CUDART_VARIABLE));
    if (!try_library("libcuda.so.1"))
        errx(STATUS_NO_GPU, "%s", dlerror());
    device.is_double = look_up("double_submit") != NULL;

    int result = TRY(cuInit, 0);
    if (result == CUDA_ERROR_NO_DEVICE || result == CUDA_ERROR_STUB_LIBRARY)
        errx(STATUS_NO_GPU, "the driver finds no device (cuInit returned %d)", result);
    must_succeed("cuInit", result);
    MUST(cuDeviceGet, &device.id, 0);
}

void open_device(void)
{
    CUmodule module;

    MUST(cuDevicePrimaryCtxRetain, &device.context, device.id);
    MUST(cuCtxSetCurrent, device.context);
    MUST(cuStreamCreate, &device.stream, CU_STREAM_NON_BLOCKING);
    MUST(cuModuleLoadData, &module, spin_ptx);
    MUST(cuModuleGetFunction, &device.function, module, KERNEL_NAME);
    MUST(cuMemAlloc, &device.memory, DEVICE_MEMORY_BYTES);
}

int open_runtime(void)
{
    cudaLibrary_t library;
    int result = TRY(cudaSetDevice, 0);

    result = result ?: TRY(cudaLibraryLoadData, &library, spin_ptx, NULL, NULL, 0, NULL, NULL, 0);
    result = result ?: TRY(cudaLibraryGetKernel, &device.runtime_kernel, library, KERNEL_NAME);
    return result ?: launch_through_runtime(0);
}

void launch(uint64_t duration_ns)
{
    MUST(cuLaunchKernel, device.function, KERNEL_GRID, 1, 1, KERNEL_BLOCK, 1, 1, 0, device.stream,
         (void *[]){&duration_ns}, NULL);
    device.kernels++;
}

int launch_through_runtime(uint64_t duration_ns)
{
    dim3 grid = {KERNEL_GRID, 1, 1}, block = {KERNEL_BLOCK, 1, 1};

    device.kernels++;
    return TRY(cudaLaunchKernel, device.runtime_kernel, grid, block, (void *[]){&duration_ns}, 0,
               device.stream);
}

void synchronize(void)
{
    MUST(cuCtxSynchronize);
}

struct graph make_graph(unsigned kernels, bool has_transfers)
{
    struct graph graph = {.kernels = kernels};
    CUgraph captured;

    MUST(cuStreamBeginCapture, device.stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    for (unsigned i = 0; i < kernels; i++)
        launch(0);
    device.kernels -= kernels;
    if (has_transfers) {
        MUST(cuMemsetD8Async, device.memory, 1, 4096, device.stream);
        MUST(cuMemcpyDtoDAsync, device.memory + 4096, device.memory, 4096, device.stream);
    }
    MUST(cuStreamEndCapture, device.stream, &captured);
    MUST(cuGraphInstantiateWithFlags, &graph.executable, captured, 0);
    return graph;
}

void launch_graph(struct graph graph)
{
    MUST(cuGraphLaunch, graph.executable, device.stream);
    device.kernels += graph.kernels;
}

void say(const char *key, uint64_t value)
{
    printf("%s %" PRIu64 "\n", key, value);
}
