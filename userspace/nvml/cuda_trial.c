// SPDX-License-Identifier: BSD-2-Clause
/* Loads and starts the CUDA driver and libcupti, and records how far that got. */
#include "nvml/cuda_trial.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/ring/old_glibc.h"

/*
 * Before CUDA 13, cuptiGetVersion gives a small API revision number. From CUDA 13 on, it gives the
 * CUDA version, such as 130000.
 */
#define FIRST_RELEASE_VERSION 100000
#define BUFFER_BYTES (1 << 20)
#define MAX_DESCRIPTOR_DIGITS 9

#define SET_TEXT(array, text) snprintf(array, sizeof(array), "%s", text)

static void start_driver(struct driver *driver)
{
    unsetenv("CUDA_INJECTION64_PATH"); /* otherwise cuInit would load the tool that it names */
    void *library = dlopen(DRIVER_LIBRARY, RTLD_LAZY | RTLD_LOCAL);
    int (*get_version)(int *) = library ? dlsym(library, "cuDriverGetVersion") : NULL;
    int (*init)(unsigned) = get_version ? dlsym(library, "cuInit") : NULL;

    if (!init) {
        snprintf(driver->load_failure, sizeof(driver->load_failure), "%s",
                 dlerror() ?: DRIVER_LIBRARY);
        return;
    }
    int (*count_devices)(int *) = dlsym(library, "cuDeviceGetCount");

    get_version(&driver->version);
    driver->init_result = init(0);
    if (!count_devices || count_devices(&driver->devices) != 0)
        driver->devices = -1;
}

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
    *buffer = calloc(1, BUFFER_BYTES);
    *size = *buffer ? BUFFER_BYTES : 0;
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

static void try_cupti(struct cupti_trial *trial, const char *libcudart, const char *site_packages)
{
    struct cupti_search search = {
        .libcudart = *libcudart ? libcudart : NULL,
        .variable = getenv,
        .before_try = record_tried_path,
        .context = trial,
        .site_packages = *site_packages ? site_packages : NULL,
    };
    struct driver driver = {0};
    struct cupti cupti;

    SET_TEXT(trial->call, "cuInit");
    start_driver(&driver);
    SET_TEXT(trial->call, "dlopen");
    trial->has_loaded = cupti_load_for(&search, &cupti, trial->message);
    if (!trial->has_loaded)
        return;
    read_version(trial, &cupti);
    if (trial->major <= CUDA_MAJOR(driver.version))
        trial->result = start_cupti(trial, &cupti);
}

/* Returns -1 for anything but a short number. From glibc 2.38, strtol has a new symbol. */
static int parse_descriptor(const char *text)
{
    int fd = 0;

    if (!*text || strlen(text) > MAX_DESCRIPTOR_DIGITS || text[strspn(text, "0123456789")])
        return -1;
    for (; *text; text++)
        fd = fd * 10 + (*text - '0');
    return fd;
}

bool cuda_trial_run(char *const arguments[TRIAL_ARGUMENTS])
{
    bool is_cupti = strcmp(arguments[0], TRY_CUPTI) == 0;
    int fd = parse_descriptor(arguments[1]);

    if (!is_cupti && strcmp(arguments[0], TRY_DRIVER) != 0)
        return false;
    if (ftruncate(fd, sizeof(struct cuda_trial)) < 0)
        return false;
    struct cuda_trial *trial =
        mmap(NULL, sizeof(*trial), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (trial == MAP_FAILED)
        return false;
    close(fd);
    trial->has_begun = true;
    if (is_cupti)
        try_cupti(&trial->cupti, arguments[2], arguments[3]);
    else
        start_driver(&trial->driver);
    trial->has_ended = true;
    return true;
}
