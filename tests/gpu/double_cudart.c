// SPDX-License-Identifier: BSD-2-Clause
/*
 * Implements the CUDA runtime and driver calls that the workload makes, on top of the doubles in
 * tests/cuda. It "runs" the workload's one kernel by reading its parameter.
 */
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "contract.h"
#include "tests/cuda/double.h"

#define RUNTIME(name) .runtime_id = CUPTI_RUNTIME_TRACE_CBID_##name
#define DRIVER(name) .driver_id = CUPTI_DRIVER_TRACE_CBID_##name
#define CALL(...) ((struct double_call){__VA_ARGS__})
#define STREAM 7
#define BYTES_PER_NS 10

/* NOLINTBEGIN(readability-non-const-parameter): NVIDIA's signatures */

struct CUgraph_st {
    size_t count;
    struct double_op ops[128];
};

static CUgraph capturing;
static void *pinned;
static char handle; /* its address is used as every opaque handle */

static int submit(struct double_call call, struct double_op *ops, size_t count)
{
    call.ops = ops;
    call.op_count = count;
    double_submit(&call);
    return 0;
}

static int queue(struct double_call call, struct double_op op)
{
    op.stream = STREAM;
    if (capturing)
        capturing->ops[capturing->count++] = op;
    return submit(call, &op, !capturing);
}

static int launch(struct double_call call, unsigned grid, unsigned block, void **parameters)
{
    return queue(call, (struct double_op){
                           CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                           .duration_ns = *(uint64_t *)parameters[0] + 1000,
                           .name = KERNEL_NAME,
                           .grid = {(int32_t)grid, 1, 1},
                           .block = {(int32_t)block, 1, 1},
                       });
}

static int launch_graph(struct double_call call, CUgraphExec executable)
{
    struct CUgraph_st graph = *(CUgraph)executable;

    return submit(call, graph.ops, graph.count);
}

static CUpti_ActivityMemoryKind memory_at(const void *host)
{
    return !host            ? CUPTI_ACTIVITY_MEMORY_KIND_DEVICE
           : host == pinned ? CUPTI_ACTIVITY_MEMORY_KIND_PINNED
                            : CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
}

/* NULL means device memory. A copy from pageable memory blocks its caller. */
static int copy(struct double_call call, const void *to, const void *from, size_t bytes)
{
    struct double_op op = {CUPTI_ACTIVITY_KIND_MEMCPY, .duration_ns = 1000 + bytes / BYTES_PER_NS,
                           .bytes = bytes, .from = memory_at(from), .to = memory_at(to)};

    op.direction = to     ? CUPTI_ACTIVITY_MEMCPY_KIND_DTOH
                   : from ? CUPTI_ACTIVITY_MEMCPY_KIND_HTOD
                          : CUPTI_ACTIVITY_MEMCPY_KIND_DTOD;
    if (op.from == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE) {
        call.start_ns = double_now_ns();
        double_sleep_until(call.start_ns + op.duration_ns);
    }
    return queue(call, op);
}

static int fill(struct double_call call, size_t bytes)
{
    return queue(
        call, (struct double_op){CUPTI_ACTIVITY_KIND_MEMSET, .duration_ns = 1000, .bytes = bytes});
}

/* Defines an entry point that runs the given statements and returns success. */
#define ENTRY(type, name, parameters, ...)                                                         \
    type name parameters                                                                           \
    {                                                                                              \
        __VA_ARGS__;                                                                               \
        return 0;                                                                                  \
    }
#define CU(name, parameters, ...) ENTRY(CUresult, name, parameters, __VA_ARGS__)
#define CUDA(name, parameters, ...) ENTRY(cudaError_t, name, parameters, __VA_ARGS__)

/* clang-format off */
CU(cuDeviceGet, (CUdevice *device, int ordinal), *device = ordinal)
CU(cuDeviceGetName, (char *name, int size, CUdevice device),
   snprintf(name, (size_t)size, "%s", double_device_name))
CU(cuDeviceGetAttribute, (int *value, CUdevice_attribute which, CUdevice device),
   *value = which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 7 : 0)
CU(cuDevicePrimaryCtxRetain, (CUcontext *context, CUdevice device), *context = (void *)&handle)
CU(cuCtxSetCurrent, (CUcontext context), submit(CALL(DRIVER(cuCtxSetCurrent)), NULL, 0))
CU(cuStreamCreate, (CUstream *stream, unsigned flags), *stream = (void *)&handle)
CU(cuStreamQuery, (CUstream stream), submit(CALL(DRIVER(cuStreamQuery)), NULL, 0))
CU(cuStreamSynchronize, (CUstream stream), cuCtxSynchronize())
CU(cuEventSynchronize, (CUevent event), cuCtxSynchronize())
CU(cuModuleLoadData, (CUmodule *module, const void *image), *module = (void *)image)
CU(cuModuleGetFunction, (CUfunction *function, CUmodule module, const char *name),
   *function = (void *)strstr((const char *)module, name); if (!*function) abort())
CU(cuMemAlloc, (CUdeviceptr *memory, size_t bytes),
   *memory = double_allocate(0, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE, bytes))
CU(cuMemFree, (CUdeviceptr memory), double_free(memory))
CU(cuMemHostAlloc, (void **memory, size_t bytes, unsigned flags), *memory = pinned = malloc(bytes))
CU(cuMemGetInfo, (size_t *free_bytes, size_t *total), *free_bytes = *total = 1UL << 35)
CU(cuLaunchKernel, (CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                    unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                    CUstream stream, void **parameters, void **extra),
   launch(CALL(DRIVER(cuLaunchKernel)), grid_x, block_x, parameters))
CU(cuLaunchKernelEx, (const CUlaunchConfig *how, CUfunction function, void **parameters,
                      void **extra),
   launch(CALL(DRIVER(cuLaunchKernelEx)), how->gridDimX, how->blockDimX, parameters))
CU(cuMemcpyHtoDAsync, (CUdeviceptr to, const void *from, size_t bytes, CUstream stream),
   copy(CALL(DRIVER(cuMemcpyHtoDAsync_v2)), NULL, from, bytes))
CU(cuMemcpyDtoHAsync, (void *to, CUdeviceptr from, size_t bytes, CUstream stream),
   copy(CALL(DRIVER(cuMemcpyDtoHAsync_v2)), to, NULL, bytes))
CU(cuMemcpyDtoDAsync, (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream),
   copy(CALL(DRIVER(cuMemcpyDtoDAsync_v2)), NULL, NULL, bytes))
CU(cuMemsetD8Async, (CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream),
   fill(CALL(DRIVER(cuMemsetD8Async)), bytes))
CU(cuStreamBeginCapture, (CUstream stream, CUstreamCaptureMode mode),
   capturing = calloc(1, sizeof(*capturing)))
CU(cuStreamEndCapture, (CUstream stream, CUgraph *graph), *graph = capturing; capturing = NULL)
CU(cuGraphInstantiateWithFlags, (CUgraphExec *executable, CUgraph graph, unsigned long long flags),
   *executable = (void *)graph)
CU(cuGraphLaunch, (CUgraphExec executable, CUstream stream),
   launch_graph(CALL(DRIVER(cuGraphLaunch)), executable))

CUDA(cudaSetDevice, (int device), submit(CALL(RUNTIME(cudaSetDevice_v3020)), NULL, 0))
CUDA(cudaDeviceReset, (void), double_reset_device())
CUDA(cudaGetDevice, (int *device), *device = submit(CALL(RUNTIME(cudaGetDevice_v3020)), NULL, 0))
CUDA(cudaGetLastError, (void), submit(CALL(RUNTIME(cudaGetLastError_v3020)), NULL, 0))
CUDA(cudaStreamQuery, (cudaStream_t stream), submit(CALL(RUNTIME(cudaStreamQuery_v3020)), NULL, 0))
CUDA(cudaLibraryLoadData, (cudaLibrary_t *library, const void *code, enum cudaJitOption *jit,
                           void **jit_values, unsigned jit_count, enum cudaLibraryOption *options,
                           void **values, unsigned count),
     *library = (void *)code)
CUDA(cudaLibraryGetKernel, (cudaKernel_t *kernel, cudaLibrary_t library, const char *name),
     cuModuleGetFunction((CUfunction *)kernel, (CUmodule)library, name))
CUDA(cudaLaunchKernel, (const void *kernel, dim3 grid, dim3 block, void **parameters, size_t shared,
                        cudaStream_t stream),
     launch(CALL(RUNTIME(cudaLaunchKernel_v7000), DRIVER(cuLaunchKernel)), grid.x, block.x,
            parameters))
CUDA(cudaGraphLaunch, (cudaGraphExec_t executable, cudaStream_t stream),
     launch_graph(CALL(RUNTIME(cudaGraphLaunch_v10000)), executable))
CUDA(cudaMemcpyAsync, (void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind,
                       cudaStream_t stream),
     copy(CALL(RUNTIME(cudaMemcpyAsync_v3020)), NULL, from, bytes))
CUDA(cudaMemsetAsync, (void *to, int value, size_t bytes, cudaStream_t stream),
     fill(CALL(RUNTIME(cudaMemsetAsync_v3020)), bytes))
/* clang-format on */

/* NOLINTEND(readability-non-const-parameter) */
