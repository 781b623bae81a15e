// SPDX-License-Identifier: BSD-2-Clause
/* Finds libcupti with the agent's own search, and starts it, in a child process. */
#pragma once

#include <limits.h>

#include "agent/cupti/cupti_library.h"
#include "base/error.h"

#define MAX_TRIED_PATHS 64

struct cupti_trial {
    char tried[MAX_TRIED_PATHS][PATH_MAX];
    size_t tried_count;
    char path[PATH_MAX]; /* of the library that was loaded, or was being loaded */
    char call[64];       /* the last that was begun */
    bool has_loaded;
    char message[CUPTI_MESSAGE_BYTES]; /* why not */
    int major;                         /* of CUDA; 0 if unknown */
    int minor;                         /* -1 if unknown */
    int result;                        /* of `call` */
};

struct cupti_request {
    const char *libcudart; /* these two as in struct cupti_search */
    const char *site_packages;
    uint64_t timeout_ns;
};

/* The error is subprocess_call's. Whatever happened, the trial is safe to read. */
MUST_CHECK struct error *cupti_trial_run(const struct cupti_request *request,
                                         struct cupti_trial *trial);
