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
    char path[PATH_MAX]; /* the library that was loaded, or was being loaded */
    char call[64];       /* the last function that the child began to call */
    bool has_loaded;
    char message[CUPTI_MESSAGE_BYTES]; /* why the library did not load */
    int major;                         /* the library's CUDA version; 0 if unknown */
    int minor;                         /* -1 if unknown */
    int result;                        /* CUPTI's result from subscribing or enabling */
};

struct cupti_request {
    const char *libcudart; /* see struct cupti_search for the two paths */
    const char *site_packages;
    uint64_t timeout_ns;
};

/* Returns the error of subprocess_call. `trial` is safe to read even after an error. */
MUST_CHECK struct error *cupti_trial_run(const struct cupti_request *request,
                                         struct cupti_trial *trial);
