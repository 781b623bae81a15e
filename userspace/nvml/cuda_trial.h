// SPDX-License-Identifier: BSD-2-Clause
/*
 * The trials of the CUDA driver and of libcupti, which stallplane-nvml runs for `doctor`. Its
 * command line is: TRY_DRIVER or TRY_CUPTI, a descriptor, and the two paths of struct cupti_search,
 * which may be empty. It keeps a struct cuda_trial in the descriptor's file, so that its progress
 * survives a crash.
 */
#pragma once

#include <limits.h>

#include "agent/cupti/cupti_library.h"

#define TRY_DRIVER "try-driver"
#define TRY_CUPTI "try-cupti"
#define TRIAL_ARGUMENTS 4

#define DRIVER_LIBRARY "libcuda.so.1"
#define MAX_TRIED_PATHS 64

/* Versions are as CUDA writes them: 12040 is 12.4. */
#define CUDA_MAJOR(version) ((version) / 1000)
#define CUDA_MINOR(version) ((version) % 1000 / 10)

struct driver {
    char load_failure[512]; /* dlerror's message; empty if the driver loaded */
    int version;
    int init_result; /* from cuInit */
    int devices;     /* the number of GPUs; -1 if unknown */
};

struct cupti_trial {
    char tried[MAX_TRIED_PATHS][PATH_MAX];
    size_t tried_count;
    char path[PATH_MAX]; /* the library that was loaded, or was being loaded */
    char call[64];       /* the last function that the helper began to call */
    bool has_loaded;
    char message[CUPTI_MESSAGE_BYTES]; /* why the library did not load */
    int major;                         /* the library's CUDA version; 0 if unknown */
    int minor;                         /* -1 if unknown */
    int result;                        /* CUPTI's result from subscribing or enabling */
};

struct cuda_trial {
    bool has_begun;
    bool has_ended; /* an exit status of 0 does not show this, since a library may call exit(0) */
    struct driver driver;
    struct cupti_trial cupti;
};

/* Runs in the helper. Returns false if the trial could not begin. */
bool cuda_trial_run(char *const arguments[TRIAL_ARGUMENTS]);
