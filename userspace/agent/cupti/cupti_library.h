// SPDX-License-Identifier: BSD-2-Clause
/* Finds the libcupti that suits this process, and its functions. */
#pragma once

#include <stdbool.h>

#include "agent/cupti/cupti_abi.h"

#define CUPTI_MESSAGE_BYTES 2048
#define CUPTI_OVERRIDE "STALLPLANE_CUPTI"

bool cuda_driver_is_loaded(void);

/* 12040 for CUDA 12.4; 0 if it is not loaded. */
int cuda_driver_version(void);

/* `note` gets the library's path, or else why there is none and what to do about it. */
bool cupti_load(struct cupti *cupti, char message[CUPTI_MESSAGE_BYTES]);

/* Lets a process that is not the job search as the job would. */
struct cupti_search {
    const char *libcudart; /* the path of the one that the job would have loaded, or NULL */
    char *(*variable)(const char *name);
    void (*before_try)(void *context, const char *path); /* may be NULL */
    void *context;
    const char *site_packages; /* of the job's Python, or NULL */
};

bool cupti_load_for(const struct cupti_search *seeker, struct cupti *cupti,
                    char message[CUPTI_MESSAGE_BYTES]);

/* The CUDA release in a library's file name; 0 if the name does not say. */
int cuda_major_of(const char *path);

/* What an enum cupti_result from starting CUPTI means, and what to do about it. */
const char *cupti_advice(int result);
