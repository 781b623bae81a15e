// SPDX-License-Identifier: BSD-2-Clause
/* Checks that NVIDIA's driver loads, finds a GPU and is recent enough. */
#include "doctor/gpu/driver.h"

#include <errno.h>

#include "base/text.h"
#include "doctor/gpu/trial_client.h"

#define MIN_VERSION 11080

/* Values of CUresult. */
enum {
    CUDA_STUB_LIBRARY = 34,
    CUDA_NO_DEVICE = 100,
    CUDA_SYSTEM_NOT_READY = 802,
    CUDA_DRIVER_MISMATCH = 803,
    CUDA_NO_FORWARD_COMPATIBILITY = 804,
};

static bool suggest_passing_gpu(struct check *check, enum container container)
{
    return container_set_remedy(
        check, container,
        (struct container_setting){
            .flags = container == CONTAINER_PODMAN ? "--device nvidia.com/gpu=all" : "--gpus all",
            .yaml = "resources:\n  limits: {nvidia.com/gpu: 1}",
        });
}

static void skip_for_no_gpu(struct check *check, enum container container, const char *why)
{
    check_set_result(check, CHECK_SKIPPED, "no GPU: %s", why);
    if (suggest_passing_gpu(check, container))
        check_set_remedy(check, "if the host has one, %s", check->remedy);
}

static void explain_no_library(struct check *check, enum container container, const char *failure)
{
    bool is_absent = starts_with(failure, DRIVER_LIBRARY ": cannot open");

    if (is_absent && access("/dev/nvidiactl", F_OK) < 0) {
        skip_for_no_gpu(check, container, "there is no " DRIVER_LIBRARY);
        return;
    }
    check_set_result(check, CHECK_WARNING, "%s",
                     is_absent ? "there is a GPU, but no " DRIVER_LIBRARY : failure);
    if (!is_absent || !suggest_passing_gpu(check, container))
        check_set_remedy(check, "install the driver's libraries, and run ldconfig or name their "
                                "directory in LD_LIBRARY_PATH");
}

static const char *advice_for(int result)
{
    switch (result) {
    case CUDA_STUB_LIBRARY:
        return "this is the toolkit's stub: take its `stubs` directory out of LD_LIBRARY_PATH";
    case CUDA_SYSTEM_NOT_READY:
        return "start the host's nvidia-fabricmanager service";
    case CUDA_DRIVER_MISMATCH:
        return "the library and the kernel module differ: reboot the host after a driver update";
    case CUDA_NO_FORWARD_COMPATIBILITY:
        return "take CUDA's `compat` directory out of the loader's path, or update the driver";
    default:
        return "see what nvidia-smi says, and CUresult in NVIDIA's documentation";
    }
}

static void describe_driver(struct check *check, enum container container,
                            const struct driver *driver)
{
    int major = CUDA_MAJOR(driver->version), minor = CUDA_MINOR(driver->version);

    if (driver->load_failure[0]) {
        explain_no_library(check, container, driver->load_failure);
    } else if (driver->init_result == CUDA_NO_DEVICE && getenv("CUDA_VISIBLE_DEVICES")) {
        skip_for_no_gpu(check, CONTAINER_NONE, "CUDA_VISIBLE_DEVICES selects none");
    } else if (driver->init_result == CUDA_NO_DEVICE) {
        skip_for_no_gpu(check, container, "the driver finds none");
    } else if (driver->init_result) {
        check_set_result(check, CHECK_WARNING, "cuInit failed with error %d", driver->init_result);
        check_set_remedy(check, "%s", advice_for(driver->init_result));
    } else if (driver->version < MIN_VERSION) {
        check_set_result(check, CHECK_WARNING, "supports only CUDA %d.%d", major, minor);
        check_set_remedy(check, "update it to one for CUDA 11.8 or later");
    } else if (driver->devices < 0) {
        check_set_result(check, CHECK_OK, "supports CUDA %d.%d", major, minor);
    } else {
        check_set_result(check, CHECK_OK, "supports CUDA %d.%d, with %d GPU%s", major, minor,
                         driver->devices, driver->devices == 1 ? "" : "s");
    }
}

int check_driver(struct check *check, enum container container, uint64_t timeout_ns)
{
    struct trial_request request = {.kind = TRY_DRIVER, .timeout_ns = timeout_ns};
    AUTO_FREE struct cuda_trial *trial = allocate(1, sizeof(*trial));
    AUTO_ERROR struct error *error = request_trial(&request, trial);

    if (error && !trial->has_begun) {
        check_set_result(check, CHECK_SKIPPED, "not tried: %s", error->message);
    } else if (error) {
        check_set_result(check, CHECK_WARNING, DRIVER_LIBRARY " %s", error->message);
        check_set_remedy(check, "see whether nvidia-smi works, and %s",
                         error->errnum == ETIMEDOUT
                             ? "if it is only slow, allow more with --timeout"
                             : "reinstall the driver if not");
    } else {
        describe_driver(check, container, &trial->driver);
    }
    if (check->status == CHECK_WARNING)
        check_set_impact(check, LOST_GPU);
    return check->status == CHECK_OK ? trial->driver.version : 0;
}
