// SPDX-License-Identifier: BSD-2-Clause
/* Has stallplane-nvml try NVIDIA's libraries, which a static tracer cannot load itself. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "nvml/cuda_trial.h"

struct trial_request {
    const char *kind;      /* TRY_DRIVER or TRY_CUPTI */
    const char *libcudart; /* see struct cupti_search for the two paths */
    const char *site_packages;
    uint64_t timeout_ns;
};

/*
 * `trial` is safe to read even after an error. If it has begun, the error is as for
 * subprocess_call. If not, the error says why.
 */
MUST_CHECK struct error *request_trial(const struct trial_request *request,
                                       struct cuda_trial *trial);
