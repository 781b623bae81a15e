// SPDX-License-Identifier: BSD-2-Clause
/* One GPU, one stream and one kernel, through libraries that are chosen at run time. */
#pragma once

#include <cuda_runtime_api.h>
#include <cupti.h>
#include <stdbool.h>

#include "base/clock.h"
#include "tests/gpu/contract.h"

/* Calls a function by its header's type, and by the name that the header's macros give it. */
#define NAME_OF(function) #function
#define TRY(function, ...)                                                                         \
    ({                                                                                             \
        static _Thread_local __typeof__(&(function)) found_;                                       \
        found_ = found_ ?: (__typeof__(found_))find_function(NAME_OF(function));                   \
        (int)found_(__VA_ARGS__);                                                                  \
    })
#define MUST(function, ...) must_succeed(#function, TRY(function, __VA_ARGS__))

/* Each of these ends the process, with the reason, if it fails. */
void load_library(const char *path);
void *find_function(const char *name);
void must_succeed(const char *function, int result);

extern struct device {
    bool is_double;
    CUdevice id;
    CUcontext context;
    CUstream stream;
    CUfunction function;
    cudaKernel_t runtime_kernel;
    CUdeviceptr memory;
    uint64_t kernels; /* launched so far */
} device;

#define DEVICE_MEMORY_BYTES (64U << 20)

/* CUPTI's clients start between these two. The first exits with STATUS_NO_GPU if there is none. */
void start_driver(void);
void open_device(void);

/* Returns the runtime's error, if it cannot launch the kernel. */
int open_runtime(void);

void launch(uint64_t duration_ns);
int launch_through_runtime(uint64_t duration_ns);
void synchronize(void);

struct graph {
    CUgraphExec executable;
    unsigned kernels;
};

struct graph make_graph(unsigned kernels, bool has_transfers);
void launch_graph(struct graph graph);

void say(const char *key, uint64_t value);
