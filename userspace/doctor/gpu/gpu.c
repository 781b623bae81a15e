// SPDX-License-Identifier: BSD-2-Clause
/* Checks the three things that GPU tracing needs: libstallplane, the driver and libcupti. */
#include "doctor/gpu/gpu.h"

#include <errno.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "doctor/gpu/driver.h"
#include "doctor/gpu/trial_client.h"
#include "doctor/python/python.h"
#include "formats/vocabulary.h"
#include "recording/agent_environment.h"

#define INJECTION_TIMEOUT_NS (10 * SECOND)
#define WHEEL_DEPTH 4 /* path components below site-packages: nvidia/PACKAGE/lib/FILE */
/* For earlier CUDA versions, the wheel's name has a suffix, as in nvidia-cuda-cupti-cu12. */
#define FIRST_CUDA_WITHOUT_SUFFIX 13

struct injection {
    struct collector_request request;
    char library[PATH_MAX];
};

/* Runs in a child, because it changes the environment. */
static void prepare_injection(const void *context, void *result)
{
    struct injection *injection = result;

    injection->request.level = LEVEL_NORMAL;
    agent_environment_prepare(&injection->request, "");
    snprintf(injection->library, PATH_MAX, "%s", getenv("CUDA_INJECTION64_PATH") ?: "");
}

static void check_injection(struct check *check)
{
    struct injection injection;
    char *notice = injection.request.notice;
    AUTO_ERROR struct error *error = subprocess_call(prepare_injection, NULL, INJECTION_TIMEOUT_NS,
                                                     &injection, sizeof(injection));

    if (error) {
        check_set_result(check, CHECK_SKIPPED, "the process that tried it %s", error->message);
    } else if (injection.request.no_gpu_reason[0]) {
        check_set_from_message(check, CHECK_WARNING, injection.request.no_gpu_reason);
        check_set_impact(check, LOST_GPU);
    } else if (notice[0]) {
        if (ends_with(notice, "."))
            notice[strlen(notice) - 1] = '\0';
        check_set_from_message(check, CHECK_WARNING, notice);
        check_set_impact(check, "NVTX ranges, and the steps that they mark");
    } else {
        AUTO_FREE char *word = command_word(injection.library);

        check_set_result(check, CHECK_OK, "%s", injection.library);
        check_set_remedy(check,
                         "to get GPU work and NVTX ranges from a job that you attach to later, "
                         "start it with the library dormant");
        check_add_command(check, "export CUDA_INJECTION64_PATH=%s", word);
        check_add_command(check, "export NVTX_INJECTION64_PATH=%s", word);
    }
}

/*
 * Finds a library in NVIDIA's wheels. Prefers the newest copy that the driver supports, and
 * otherwise takes any. Returns a new string, or NULL.
 */
static char *find_in_wheels(const struct interpreter *python, const char *library, int driver_major)
{
    AUTO_FREE char *pattern = format_string("nvidia/*/lib/%s.so.[0-9]*", library);
    AUTO_PATHS struct paths paths = {0};
    const char *best = NULL;
    int best_score = -1;

    interpreter_glob(python, pattern, &paths);
    vector_for_each (path, &paths.all) {
        int major = cuda_major_of(*path), score = major <= driver_major ? major : 0;

        if (score > best_score) {
            best = *path;
            best_score = score;
        }
    }
    return copy_string(best);
}

struct gpu_setup {
    const struct interpreter *python;
    int driver_version;
};

/* `other_remedy` is empty, or an alternative that ends in ", or ". */
static void suggest_installing(struct check *check, const struct gpu_setup *setup,
                               const char *other_remedy)
{
    int major = CUDA_MAJOR(setup->driver_version);
    AUTO_FREE char *package = major < FIRST_CUDA_WITHOUT_SUFFIX
                                  ? format_string("nvidia-cuda-cupti-cu%d", major)
                                  : format_string("'nvidia-cuda-cupti==%d.%d.*'", major,
                                                  CUDA_MINOR(setup->driver_version));

    check_set_remedy(check, "%sinstall the one that suits the driver%s, and run doctor again",
                     other_remedy, getenv(CUPTI_OVERRIDE) ? ", unset " CUPTI_OVERRIDE : "");
    check_add_pip_command(check, setup->python, package);
}

static void warn_too_new(struct check *check, const struct gpu_setup *setup, const char *path,
                         int major)
{
    check_set_result(check, CHECK_WARNING, "%s is for CUDA %d, but the driver supports only %d.%d",
                     path, major, CUDA_MAJOR(setup->driver_version),
                     CUDA_MINOR(setup->driver_version));
}

static bool found_nothing(const struct cupti_trial *trial)
{
    return !trial->has_loaded && starts_with(trial->message, "no libcupti") &&
           strcmp(trial->call, "dlopen") == 0;
}

static char *describe_cuda_version(const struct cupti_trial *trial)
{
    if (!trial->major)
        return copy_string("an unknown CUDA");
    if (trial->minor < 0)
        return format_string("CUDA %d", trial->major);
    return format_string("CUDA %d.%d", trial->major, trial->minor);
}

static void describe_trial(struct check *check, const struct gpu_setup *setup,
                           const struct cupti_trial *trial, const struct error *error)
{
    int driver_major = CUDA_MAJOR(setup->driver_version);

    if (trial->major > driver_major) {
        warn_too_new(check, setup, trial->path, trial->major);
        suggest_installing(check, setup, "update the driver, or ");
    } else if (error) {
        check_set_result(check, CHECK_WARNING, "%s %s, in %s",
                         trial->path[0] ? trial->path : "the driver", error->message, trial->call);
        suggest_installing(check, setup,
                           error->errnum == ETIMEDOUT ? "allow more time with --timeout, or " : "");
        check_set_impact(check, LOST_GPU ", and it may do the same to a job that is recorded");
    } else if (found_nothing(trial)) {
        check_set_result(check, CHECK_WARNING, "none for CUDA %d or older was found", driver_major);
        suggest_installing(check, setup, "");
    } else if (!trial->has_loaded) {
        check_set_from_message(check, CHECK_WARNING, trial->message);
    } else if (trial->result != RESULT_OK) {
        check_set_result(check, CHECK_WARNING,
                         "%s failed with error %d, in %s; the driver supports CUDA %d.%d",
                         trial->path, trial->result, trial->call, driver_major,
                         CUDA_MINOR(setup->driver_version));
        check_set_remedy(check, "%s", cupti_advice(trial->result));
    } else {
        AUTO_FREE char *cuda_version = describe_cuda_version(trial);

        check_set_result(check, CHECK_OK, "%s (%s) works with this driver", trial->path,
                         cuda_version);
    }
}

static void find_and_try_cupti(struct check *check, const struct gpu_setup *setup,
                               const struct trial_request *request)
{
    AUTO_FREE struct cuda_trial *trial = allocate(1, sizeof(*trial));
    AUTO_ERROR struct error *error = request_trial(request, trial);

    for (size_t i = 0; i < trial->cupti.tried_count; i++)
        vector_push(&check->tried_paths, copy_string(trial->cupti.tried[i]));
    if (error && !trial->has_begun)
        check_set_result(check, CHECK_SKIPPED, "not tried: %s", error->message);
    else
        describe_trial(check, setup, &trial->cupti, error);
}

/* Returns the site-packages directory that holds a CUPTI wheel, as a new string, or NULL. */
static char *find_site_packages(const struct interpreter *python, int driver_major)
{
    char *path = find_in_wheels(python, "libcupti", driver_major);

    for (int below = 0; path && below < WHEEL_DEPTH; below++)
        *strrchr(path, '/') = '\0';
    return path;
}

static void check_cupti(struct check *check, const struct gpu_setup *setup, uint64_t timeout_ns)
{
    int driver_major = CUDA_MAJOR(setup->driver_version);
    AUTO_FREE char *libcudart = find_in_wheels(setup->python, "libcudart", driver_major);
    AUTO_FREE char *site_packages = find_site_packages(setup->python, driver_major);
    struct trial_request request = {
        .kind = TRY_CUPTI,
        .libcudart = libcudart,
        .site_packages = site_packages,
        .timeout_ns = timeout_ns,
    };
    const char *override = getenv(CUPTI_OVERRIDE);

    if (libcudart && cuda_major_of(libcudart) > driver_major && !(override && *override)) {
        warn_too_new(check, setup, libcudart, cuda_major_of(libcudart));
        check_set_remedy(check, "update the driver, or install the framework's build for CUDA %d",
                         driver_major);
    } else {
        find_and_try_cupti(check, setup, &request);
    }
    if (check->status == CHECK_WARNING && !check->impact)
        check_set_impact(check, LOST_GPU);
}

void check_gpu(struct checks *checks, enum container container, const struct interpreter *python,
               uint64_t timeout_ns)
{
    check_injection(checks_add(checks, "libstallplane"));
    int driver_version = check_driver(checks_add(checks, "driver"), container, timeout_ns);
    struct check *check = checks_add(checks, "libcupti");
    struct gpu_setup setup = {.python = python, .driver_version = driver_version};

    if (driver_version)
        check_cupti(check, &setup, timeout_ns);
    else
        check_set_result(check, CHECK_SKIPPED, "needs a GPU and a working driver");
}
