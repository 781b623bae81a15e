// SPDX-License-Identifier: BSD-2-Clause
/* Finds the libcupti that suits this process, and its functions. */
#pragma once

#include <stdbool.h>

#include "agent/cupti/cupti_abi.h"

#define CUPTI_MESSAGE_BYTES 2048
#define CUPTI_OVERRIDE "STALLPLANE_CUPTI" /* the environment variable with libcupti's path */

bool cuda_driver_is_loaded(void);

/* The driver's CUDA version, such as 12040 for 12.4, or 0 if the driver is not loaded. */
int cuda_driver_version(void);

/* `message` gets the library's path on success, or the error and its remedy on failure. */
bool cupti_load(struct cupti *cupti, char message[CUPTI_MESSAGE_BYTES]);

/* Describes a job, so that another process can search for libcupti as the job would. */
struct cupti_search {
    const char *libcudart;               /* the libcudart that the job would load, or NULL */
    char *(*variable)(const char *name); /* getenv, for the job's environment */
    /* Called before each dlopen; may be NULL. */
    void (*before_try)(void *context, const char *path);
    void *context;
    const char *site_packages; /* the job's Python site-packages directory, or NULL */
};

bool cupti_load_for(const struct cupti_search *config, struct cupti *cupti,
                    char message[CUPTI_MESSAGE_BYTES]);

/* The CUDA major version in a library's file name, or 0 if the name has none. */
int cuda_major_of(const char *path);

/* What an enum cupti_result from starting CUPTI means, and what to do about it. */
const char *cupti_advice(int result);
