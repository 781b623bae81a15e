// SPDX-License-Identifier: BSD-2-Clause
#include "agent/cupti_library.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/old_glibc.h"
#include "formats/array_length.h"

#define OVERRIDE "STALLPLANE_CUPTI"
#define OLDEST_MAJOR 11
#define FIRST_YEAR_NAME 2000 /* the files behind the sonames are called .so.2025.1.1 and so on */

struct search {
    int driver_major;
    char cudart_directory[PATH_MAX];
    char *note;
    void *handle;
};

struct mapped {
    const char *prefix; /* of the file name */
    char path[PATH_MAX];
    int major; /* 0 if the name does not say */
};

__attribute__((format(printf, 2, 3))) static void append(char *note, const char *format, ...)
{
    size_t used = strlen(note);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(note + used, CUPTI_NOTE_BYTES - used, format, arguments);
    va_end(arguments);
}

static int match_mapped(struct dl_phdr_info *object, size_t size, void *context)
{
    struct mapped *mapped = context;
    const char *name = strrchr(object->dlpi_name, '/');
    size_t length = strlen(mapped->prefix);

    if (!name || strncmp(name + 1, mapped->prefix, length) != 0)
        return 0;
    snprintf(mapped->path, sizeof(mapped->path), "%s", object->dlpi_name);
    name += 1 + length;
    for (name += *name == '.'; *name >= '0' && *name <= '9' && mapped->major < FIRST_YEAR_NAME;
         name++)
        mapped->major = mapped->major * 10 + (*name - '0');
    if (mapped->major >= FIRST_YEAR_NAME)
        mapped->major = 0;
    return 1;
}

static int driver_major(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    int (*get_version)(int *) = driver ? dlsym(driver, "cuDriverGetVersion") : NULL;
    int version = 0;

    return get_version && get_version(&version) == 0 ? version / 1000 : 0;
}

static bool try_path(struct search *search, const char *path)
{
    search->handle = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    if (search->handle) {
        search->note[0] = '\0';
        append(search->note, "%s", path);
    }
    return search->handle != NULL;
}

static bool try_major(struct search *search, int major)
{
    const char *cudart = search->cudart_directory[0] ? search->cudart_directory : NULL;
    const char *home = secure_getenv("CUDA_HOME") ?: secure_getenv("CUDA_PATH");
    const struct {
        const char *root;
        const char *below;
    } places[] = {
        {cudart, "/"},
        {cudart, "/../../cuda_cupti/lib/"}, /* CUDA 11 and 12 wheels */
        {cudart, "/../extras/CUPTI/lib64/"},
        {secure_getenv("CONDA_PREFIX"), "/lib/"},
        {home, "/extras/CUPTI/lib64/"},
        {home, "/lib64/"},
        {"", ""}, /* the loader's own search */
        {"/usr/local/cuda", "/extras/CUPTI/lib64/"},
        {"/usr/local/cuda", "/lib64/"},
    };

    for (size_t i = 0; i < ARRAY_LENGTH(places); i++) {
        char path[PATH_MAX + 64];

        if (!places[i].root)
            continue;
        snprintf(path, sizeof(path), "%s%slibcupti.so.%d%s", places[i].root, places[i].below, major,
                 major == OLDEST_MAJOR ? ".8" : "");
        if (try_path(search, path))
            return true;
        append(search->note, " %s", path);
    }
    return false;
}

static bool try_installed(struct search *search)
{
    struct mapped cudart = {.prefix = "libcudart.so"};

    if (dl_iterate_phdr(match_mapped, &cudart))
        snprintf(search->cudart_directory, PATH_MAX, "%.*s",
                 (int)(strrchr(cudart.path, '/') - cudart.path), cudart.path);
    append(search->note,
           "no libcupti for CUDA %d or older was found (pip install nvidia-cuda-cupti and "
           "set " OVERRIDE " to its path); tried",
           search->driver_major);

    /* The first copy loaded serves the framework too, so its own major comes first. */
    bool is_usable = cudart.major >= OLDEST_MAJOR && cudart.major <= search->driver_major;
    if (is_usable && try_major(search, cudart.major))
        return true;
    for (int major = search->driver_major; major >= OLDEST_MAJOR; major--)
        if (major != cudart.major && try_major(search, major))
            return true;
    return false;
}

static bool open_library(struct search *search)
{
    struct mapped mapped = {.prefix = "libcupti.so"};
    bool is_mapped = dl_iterate_phdr(match_mapped, &mapped);
    const char *chosen = is_mapped ? mapped.path : secure_getenv(OVERRIDE);

    /* Some releases crash, and do not just fail, on a driver that is missing or too old. */
    if (search->driver_major < OLDEST_MAJOR) {
        append(search->note, "the CUDA driver is older than 11.8, or did not load (update it)");
        return false;
    }
    if (mapped.major > search->driver_major) {
        append(search->note,
               "%s is for CUDA %d, but the driver supports only %d (update the driver)",
               mapped.path, mapped.major, search->driver_major);
        return false;
    }
    if (!chosen || !*chosen)
        return try_installed(search);
    if (!try_path(search, chosen))
        append(search->note, "cannot load %s (check " OVERRIDE ")", dlerror());
    return search->handle != NULL;
}

bool cupti_load(struct cupti *cupti, char note[CUPTI_NOTE_BYTES])
{
    const struct {
        const char *name;
        void *pointer;
        bool is_optional;
    } functions[] = {
        {"cuptiSubscribe", &cupti->subscribe, false},
        {"cuptiUnsubscribe", &cupti->unsubscribe, false},
        {"cuptiSetThreadIdType", &cupti->set_thread_id_type, false},
        {"cuptiGetTimestamp", &cupti->get_timestamp, false},
        {"cuptiGetCallbackName", &cupti->get_callback_name, false},
        {"cuptiActivitySetAttribute", &cupti->set_attribute, false},
        {"cuptiActivityRegisterCallbacks", &cupti->register_callbacks, false},
        {"cuptiActivityEnable", &cupti->enable, false},
        {"cuptiActivityDisable", &cupti->disable, false},
        {"cuptiActivityFlushAll", &cupti->flush, false},
        {"cuptiActivityGetNextRecord", &cupti->next_record, false},
        {"cuptiActivityGetNumDroppedRecords", &cupti->count_dropped, false},
        {"cuptiActivityRegisterTimestampCallback", &cupti->register_clock, true},
        {"cuptiActivityEnableRuntimeApi", &cupti->enable_runtime_call, true},
        {"cuptiActivityEnableDriverApi", &cupti->enable_driver_call, true},
    };
    struct search search = {.driver_major = driver_major(), .note = note};

    note[0] = '\0';
    bool is_whole = open_library(&search);
    for (size_t i = 0; is_whole && i < ARRAY_LENGTH(functions); i++) {
        void *function = dlsym(search.handle, functions[i].name);

        memcpy(functions[i].pointer, &function, sizeof(function));
        is_whole = function || functions[i].is_optional;
        if (!is_whole)
            append(note, " has no %s (set " OVERRIDE " to a libcupti of CUDA 11.8 or later)",
                   functions[i].name);
    }
    dlerror(); /* our failed tries must not show up in the job's next check */
    return is_whole;
}
