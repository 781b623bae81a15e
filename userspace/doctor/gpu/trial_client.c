// SPDX-License-Identifier: BSD-2-Clause
/* Runs a trial in stallplane-nvml, and reads its result. */
#include "doctor/gpu/trial_client.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/os/installation.h"
#include "doctor/core/subprocess.h"
#include "formats/gpu_health.h"

static void read_result(int fd, struct cuda_trial *trial)
{
    struct cupti_trial *cupti = &trial->cupti;

    if (pread(fd, trial, sizeof(*trial), 0) != (ssize_t)sizeof(*trial))
        memset(trial, 0, sizeof(*trial));
    TERMINATE(trial->driver.load_failure);
    cupti->tried_count = min_u64(cupti->tried_count, MAX_TRIED_PATHS);
    for (size_t i = 0; i < cupti->tried_count; i++)
        TERMINATE(cupti->tried[i]);
    TERMINATE(cupti->path);
    TERMINATE(cupti->call);
    TERMINATE(cupti->message);
}

struct error *request_trial(const struct trial_request *request, struct cuda_trial *trial)
{
    AUTO_FREE char *helper = find_installed_helper(NVML_HELPER);
    AUTO_CLOSE int memory_fd = memfd_create("cuda-trial", MFD_CLOEXEC);
    /* The helper inherits this copy, which must not be one of the standard streams. */
    AUTO_CLOSE int fd = memory_fd < 0 ? -1 : fcntl(memory_fd, F_DUPFD, STDERR_FILENO + 1);

    memset(trial, 0, sizeof(*trial));
    if (fd < 0)
        return error_system(errno, "cannot share memory with " NVML_HELPER);
    if (!helper)
        return error_new(NVML_HELPER " is not installed with this stallplane");
    AUTO_FREE char *number = format_string("%d", fd);
    AUTO_FREE struct subprocess_output *output = allocate(1, sizeof(*output));
    const char *arguments[] = {
        helper, request->kind, number, request->libcudart ?: "", request->site_packages ?: "", NULL,
    };
    AUTO_ERROR struct error *error = subprocess_execute(arguments, request->timeout_ns, output);

    read_result(fd, trial);
    if (!error && !trial->has_ended)
        error = error_new("exited with status 0");
    if (!error || trial->has_begun)
        return take(error);
    int length = (int)strcspn(output->bytes, "\n");

    return error_new("%s %s%s%.*s", helper, error->message, length ? ": " : "", length,
                     output->bytes);
}
