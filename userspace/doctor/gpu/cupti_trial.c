// SPDX-License-Identifier: BSD-2-Clause
/* Loads and starts libcupti in a child process, and records how far that got. */
#include "doctor/gpu/cupti_trial.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "doctor/core/subprocess.h"
#include "doctor/gpu/driver.h"

/*
 * Before CUDA 13, cuptiGetVersion gives a small API revision number. From CUDA 13 on, it gives the
 * CUDA version, such as 130000.
 */
#define FIRST_RELEASE_VERSION 100000
#define BUFFER_BYTES (1 << 20)

#define SET_TEXT(array, text) snprintf(array, sizeof(array), "%s", text)

static void record_tried_path(void *context, const char *path)
{
    struct cupti_trial *trial = context;

    SET_TEXT(trial->path, path);
    for (size_t i = 0; i < trial->tried_count; i++)
        if (strcmp(trial->tried[i], path) == 0)
            return;
    if (trial->tried_count < MAX_TRIED_PATHS) {
        SET_TEXT(trial->tried[trial->tried_count], path);
        trial->tried_count++;
    }
}

static void read_version(struct cupti_trial *trial, const struct cupti *cupti)
{
    Dl_info library;
    uint32_t version = 0;

    /* If the dynamic loader found the library, the path so far is only a file name. */
    if (dladdr((void *)cupti->subscribe, &library))
        SET_TEXT(trial->path, library.dli_fname);
    void *handle = dlopen(trial->path, RTLD_LAZY | RTLD_NOLOAD);
    int (*get_version)(uint32_t *) = handle ? dlsym(handle, "cuptiGetVersion") : NULL;

    trial->major = cuda_major_of(trial->path);
    trial->minor = -1;
    SET_TEXT(trial->call, "cuptiGetVersion");
    if (get_version && get_version(&version) == RESULT_OK && version >= FIRST_RELEASE_VERSION) {
        trial->major = (int)(version / 10000);
        trial->minor = (int)(version / 100 % 100);
    }
}

static void on_callback(void *data, uint32_t domain, uint32_t id, const void *details)
{
}

static void on_buffer_request(uint8_t **buffer, size_t *size, size_t *max_records)
{
    *buffer = allocate(1, BUFFER_BYTES);
    *size = BUFFER_BYTES;
    *max_records = 0;
}

static void on_buffer_complete(void *context, uint32_t stream, uint8_t *buffer, size_t size,
                               size_t valid_size)
{
    free(buffer);
}

/* Loading CUPTI does not show that it works with the driver, so subscribe and enable records. */
static int start_cupti(struct cupti_trial *trial, const struct cupti *cupti)
{
    void *subscriber;

    SET_TEXT(trial->call, "cuptiSubscribe");
    int result = cupti->subscribe(&subscriber, on_callback, NULL);
    if (result != RESULT_OK)
        return result;
    SET_TEXT(trial->call, "cuptiActivityEnable");
    cupti->register_callbacks(on_buffer_request, on_buffer_complete);
    return cupti->enable(ACTIVITY_KERNEL);
}

static void try_cupti(const void *context, void *result)
{
    const struct cupti_request *request = context;
    struct cupti_trial *trial = result;
    /*
     * Use getenv: if stallplane has file capabilities, secure_getenv would hide variables that a
     * job sees.
     */
    struct cupti_search search = {
        .libcudart = request->libcudart,
        .variable = getenv,
        .before_try = record_tried_path,
        .context = trial,
        .site_packages = request->site_packages,
    };
    struct driver driver = {0};
    struct cupti cupti;

    SET_TEXT(trial->call, "cuInit");
    driver_start(&driver);
    SET_TEXT(trial->call, "dlopen");
    trial->has_loaded = cupti_load_for(&search, &cupti, trial->message);
    if (!trial->has_loaded)
        return;
    read_version(trial, &cupti);
    if (trial->major <= CUDA_MAJOR(driver.version))
        trial->result = start_cupti(trial, &cupti);
}

struct error *cupti_trial_run(const struct cupti_request *request, struct cupti_trial *trial)
{
    struct error *error =
        subprocess_call(try_cupti, request, request->timeout_ns, trial, sizeof(*trial));

    trial->tried_count = min_u64(trial->tried_count, MAX_TRIED_PATHS);
    for (size_t i = 0; i < trial->tried_count; i++)
        TERMINATE(trial->tried[i]);
    TERMINATE(trial->path);
    TERMINATE(trial->call);
    TERMINATE(trial->message);
    return error;
}
