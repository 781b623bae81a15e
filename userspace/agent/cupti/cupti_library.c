// SPDX-License-Identifier: BSD-2-Clause
/* Searches for libcupti, loads it, and explains CUPTI's errors. */
#include "agent/cupti/cupti_library.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/ring/old_glibc.h"
#include "formats/array_length.h"

#define OLDEST_MAJOR 11
#define FIRST_MAJOR_SHARING_DIRECTORY 13 /* from this CUDA major, wheels share nvidia/cuN/lib */
#define NEWEST_LIKELY_MAJOR 20
#define MIN_YEAR_SUFFIX 2000 /* larger suffixes are years, as in libcupti.so.2025.1.1 */

struct search {
    const struct cupti_search *config;
    int driver_major;
    char cudart_directory[PATH_MAX];
    char *message;
    void *handle;
};

/* A search of the loaded libraries. `path` gets the first match. */
struct mapped {
    const char *prefix; /* of the file name */
    char path[PATH_MAX];
};

__attribute__((format(printf, 2, 3))) static void append(char *message, const char *format, ...)
{
    size_t used = strlen(message);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message + used, CUPTI_MESSAGE_BYTES - used, format, arguments);
    va_end(arguments);
}

int cuda_major_of(const char *path)
{
    const char *suffix = strstr(strrchr(path, '/') ?: path, ".so.");
    int major = 0;

    if (!suffix)
        return 0;
    for (suffix += strlen(".so."); *suffix >= '0' && *suffix <= '9' && major < MIN_YEAR_SUFFIX;
         suffix++)
        major = major * 10 + (*suffix - '0');
    return major < MIN_YEAR_SUFFIX ? major : 0;
}

static int match_mapped(struct dl_phdr_info *object, size_t size, void *context)
{
    struct mapped *mapped = context;
    const char *name = strrchr(object->dlpi_name, '/');

    if (!name || strncmp(name + 1, mapped->prefix, strlen(mapped->prefix)) != 0)
        return 0;
    snprintf(mapped->path, sizeof(mapped->path), "%s", object->dlpi_name);
    return 1;
}

/*
 * Finds Python's site-packages directory from the path of a loaded extension module. Prefers a
 * directory that has NVIDIA's wheels.
 */
static int match_site_packages(struct dl_phdr_info *object, size_t size, void *context)
{
    const char *path = object->dlpi_name;
    const char *site = strstr(path, "/site-packages/") ?: strstr(path, "/dist-packages/");
    char *found = context, wheels[PATH_MAX + 16];

    if (!site)
        return 0;
    int length = (int)((size_t)(site - path) + strlen("/site-packages"));

    snprintf(wheels, sizeof(wheels), "%.*s/nvidia", length, path);
    bool has_wheels = access(wheels, F_OK) == 0;

    if (has_wheels || !*found)
        snprintf(found, PATH_MAX, "%.*s", length, path);
    return has_wheels;
}

int cuda_driver_version(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    int (*get_version)(int *) = driver ? dlsym(driver, "cuDriverGetVersion") : NULL;
    int version = 0;

    return get_version && get_version(&version) == 0 ? version : 0;
}

static bool try_path(struct search *search, const char *path)
{
    if (search->config->before_try)
        search->config->before_try(search->config->context, path);
    search->handle = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    if (search->handle) {
        search->message[0] = '\0';
        append(search->message, "%s", path);
    }
    return search->handle != NULL;
}

/* `below` is the path from `root` to the library's directory, or NULL for CUPTI's wheel. */
static bool try_directory(struct search *search, const char *root, const char *below, int major)
{
    char path[PATH_MAX + 64], wheel[32] = "/nvidia/cuda_cupti/lib/";

    if (major >= FIRST_MAJOR_SHARING_DIRECTORY)
        snprintf(wheel, sizeof(wheel), "/nvidia/cu%d/lib/", major);
    snprintf(path, sizeof(path), "%s%slibcupti.so.%d%s", root, below ?: wheel, major,
             major == OLDEST_MAJOR ? ".8" : "");
    if (try_path(search, path))
        return true;
    append(search->message, " %s", path);
    return false;
}

/*
 * Tries each directory in order, and within it each CUDA major version from newest to oldest. The
 * major version `skipped` has been tried already.
 */
static bool try_majors(struct search *search, int newest, int oldest, int skipped)
{
    const char *cudart = search->cudart_directory[0] ? search->cudart_directory : NULL;
    char *(*variable)(const char *) = search->config->variable;
    const char *home = variable("CUDA_HOME") ?: variable("CUDA_PATH");
    const char *site = search->config->site_packages;
    const struct {
        const char *root;
        const char *below;
    } directories[] = {
        {cudart, "/"},
        {cudart, "/../../cuda_cupti/lib/"}, /* CUDA 11 and 12 wheels */
        {cudart, "/../extras/CUPTI/lib64/"},
        {site, NULL},      /* CUPTI's own wheel */
        {site, "/../../"}, /* a conda environment, even if it was not activated */
        {variable("CONDA_PREFIX"), "/lib/"},
        {home, "/extras/CUPTI/lib64/"},
        {home, "/lib64/"},
        {"", ""}, /* the loader's own search */
        {"/usr/local/cuda", "/extras/CUPTI/lib64/"},
        {"/usr/local/cuda", "/lib64/"},
    };

    for (size_t i = 0; i < ARRAY_LENGTH(directories); i++)
        for (int major = newest; directories[i].root && major >= oldest; major--)
            if (major != skipped &&
                try_directory(search, directories[i].root, directories[i].below, major))
                return true;
    return false;
}

static bool try_installed(struct search *search)
{
    const char *cudart = search->config->libcudart;
    int cudart_major = cudart ? cuda_major_of(cudart) : 0;

    if (cudart)
        snprintf(search->cudart_directory, PATH_MAX, "%.*s", (int)(strrchr(cudart, '/') - cudart),
                 cudart);
    append(search->message,
           "no libcupti for CUDA %d or older was found (pip install nvidia-cuda-cupti and "
           "set " CUPTI_OVERRIDE " to its path); tried",
           search->driver_major);

    /* The framework will use the first libcupti loaded, so try libcudart's major version first. */
    bool is_usable = cudart_major >= OLDEST_MAJOR && cudart_major <= search->driver_major;

    if (is_usable && try_majors(search, cudart_major, cudart_major, 0))
        return true;
    return try_majors(search, search->driver_major, OLDEST_MAJOR, cudart_major);
}

static bool refuse_as_too_new(char *message, const char *path, int major, int driver_major)
{
    message[0] = '\0';
    append(message, "%s is for CUDA %d, but the driver supports only %d (update the driver)", path,
           major, driver_major);
    return false;
}

static bool open_library(struct search *search)
{
    struct mapped mapped = {.prefix = "libcupti.so"};
    bool is_mapped = dl_iterate_phdr(match_mapped, &mapped);
    const char *chosen = is_mapped ? mapped.path : search->config->variable(CUPTI_OVERRIDE);

    /* Some CUPTI versions crash instead of failing if the driver is missing or too old. */
    if (search->driver_major < OLDEST_MAJOR) {
        append(search->message, "the CUDA driver is older than 11.8, or did not load (update it)");
        return false;
    }
    if (cuda_major_of(mapped.path) > search->driver_major)
        return refuse_as_too_new(search->message, mapped.path, cuda_major_of(mapped.path),
                                 search->driver_major);
    if (!chosen || !*chosen)
        return try_installed(search);
    if (!try_path(search, chosen))
        append(search->message, "cannot load %s (check " CUPTI_OVERRIDE ")", dlerror());
    return search->handle != NULL;
}

bool cupti_load_for(const struct cupti_search *config, struct cupti *cupti,
                    char message[CUPTI_MESSAGE_BYTES])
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
        {"cuptiActivityRegisterCallbacks", &cupti->register_callbacks, false},
        {"cuptiActivityEnable", &cupti->enable, false},
        {"cuptiActivityDisable", &cupti->disable, false},
        {"cuptiActivityFlushAll", &cupti->flush, false},
        {"cuptiActivityGetNextRecord", &cupti->next_record, false},
        {"cuptiActivityGetNumDroppedRecords", &cupti->count_dropped, false},
        {"cuptiActivityRegisterTimestampCallback", &cupti->register_clock, true},
        {"cuptiActivityEnableAndDump", &cupti->enable_and_dump, true},
        {"cuptiActivityEnableRuntimeApi", &cupti->enable_runtime_call, true},
        {"cuptiActivityEnableDriverApi", &cupti->enable_driver_call, true},
        {"cuptiGetVersion", &cupti->get_version, true},
        {"cuptiEnableCallback", &cupti->enable_callback, true},
        {"cuptiSubscribe_v2", &cupti->subscribe_by_name, true},
    };
    struct search search = {
        .config = config, .driver_major = cuda_driver_version() / 1000, .message = message};

    message[0] = '\0';
    bool is_complete = open_library(&search);
    for (size_t i = 0; is_complete && i < ARRAY_LENGTH(functions); i++) {
        void *function = dlsym(search.handle, functions[i].name);

        memcpy(functions[i].pointer, &function, sizeof(function));
        is_complete = function || functions[i].is_optional;
        if (!is_complete)
            append(message,
                   " has no %s (set " CUPTI_OVERRIDE " to a libcupti of CUDA 11.8 or later)",
                   functions[i].name);
    }
    dlerror(); /* so that the job's next dlerror() does not see our failures */
    return is_complete;
}

bool cuda_driver_is_loaded(void)
{
    return dl_iterate_phdr(match_mapped, &(struct mapped){.prefix = "libcuda.so"});
}

/*
 * Returns the loaded libcupti's major version if it is newer than the driver's, else 0. This uses
 * the soname, because the file name may lack the version and calling the library may crash.
 */
static int newer_major_of(const struct cupti *cupti, int driver_major)
{
    int found = 0;

    for (int major = driver_major + 1; !found && major <= NEWEST_LIKELY_MAJOR; major++) {
        char soname[32];

        snprintf(soname, sizeof(soname), "libcupti.so.%d", major);
        void *handle = dlopen(soname, RTLD_LAZY | RTLD_NOLOAD);

        if (handle && dlsym(handle, "cuptiSubscribe") == (void *)cupti->subscribe)
            found = major;
    }
    dlerror();
    return found;
}

bool cupti_load(struct cupti *cupti, char message[CUPTI_MESSAGE_BYTES])
{
    struct mapped cudart = {.prefix = "libcudart.so"};
    struct cupti_search config = {.variable = secure_getenv};
    char site_packages[PATH_MAX] = "";
    Dl_info library;

    if (dl_iterate_phdr(match_mapped, &cudart))
        config.libcudart = cudart.path;
    dl_iterate_phdr(match_site_packages, site_packages);
    config.site_packages = *site_packages ? site_packages : NULL;
    if (!cupti_load_for(&config, cupti, message) || !dladdr((void *)cupti->subscribe, &library))
        return false;
    int driver_major = cuda_driver_version() / 1000, major = newer_major_of(cupti, driver_major);

    /* Report the full path, since dlopen may have been given only a file name. */
    snprintf(message, CUPTI_MESSAGE_BYTES, "%s", library.dli_fname);
    if (major)
        return refuse_as_too_new(message, library.dli_fname, major, driver_major);
    return true;
}

const char *cupti_advice(int result)
{
    switch (result) {
    case RESULT_NOT_INITIALIZED:
    case RESULT_UNKNOWN:
        return "it cannot reach the driver: none is visible, or it is older than this CUPTI; "
               "compare nvidia-smi's CUDA version";
    case RESULT_MULTIPLE_SUBSCRIBERS:
        return "another profiler or debugger holds CUPTI; run without it";
    case RESULT_INVALID_OPERATION:
    case RESULT_NOT_COMPATIBLE:
        return "it clashes with another profiler's settings; run without the other profiler";
    case RESULT_OUT_OF_MEMORY:
        return "it needs some device and host memory of its own; leave more free";
    case RESULT_NO_PRIVILEGE:
        return "only an old CUPTI needs privileges to trace; update it, or give the job "
               "CAP_SYS_ADMIN, or the driver NVreg_RestrictProfilingToAdminUsers=0";
    case RESULT_VIRTUAL_GPU:
    case RESULT_HYPERVISOR:
        return "this virtual GPU does not allow tracing; ask for profiling to be enabled for it";
    case RESULT_CONFIDENTIAL:
        return "confidential computing does not allow tracing; use its developer-tools mode";
    case RESULT_MINING_CARD:
    case RESULT_MIG:
    case RESULT_SLI:
    case RESULT_WSL:
        return "mining cards, MIG, SLI and WSL may not allow tracing; use a whole, ordinary GPU";
    default:
        return "see CUptiResult in NVIDIA's documentation";
    }
}
