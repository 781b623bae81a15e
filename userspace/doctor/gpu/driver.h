// SPDX-License-Identifier: BSD-2-Clause
/* The check of NVIDIA's driver, which is only ever loaded in a child process. */
#pragma once

#include <stdint.h>

#include "doctor/core/container.h"

/* What the user loses if GPU tracing cannot work. */
#define LOST_GPU "GPU kernels, copies and idle time"

/* Versions are as CUDA writes them: 12040 is 12.4. */
#define CUDA_MAJOR(version) ((version) / 1000)
#define CUDA_MINOR(version) ((version) % 1000 / 10)

struct driver {
    char load_failure[512]; /* dlerror's message; empty if the driver loaded */
    int version;
    int init_result; /* from cuInit */
    int devices;     /* the number of GPUs; -1 if unknown */
};

/* Loads and initialises the driver. Call it only in a child process. */
void driver_start(struct driver *driver);

/* Returns the driver's version if it works, and 0 otherwise. */
int check_driver(struct check *check, enum container container, uint64_t timeout_ns);
