// SPDX-License-Identifier: BSD-2-Clause
/* Sets the variables that make CUDA and NVTX load the agent, and explains missing GPU data. */
#include "recording/agent_environment.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/os/installation.h"
#include "base/os/local_socket.h"
#include "base/text.h"
#include "formats/seccomp_filters.h"

#define CUDA_VARIABLE "CUDA_INJECTION64_PATH"
#define NVTX_VARIABLE "NVTX_INJECTION64_PATH"
#define LIGHT_REASON "the light level leaves CUPTI off (use --level normal)"

char *agent_find_library(void)
{
    /*
     * A Python wheel has only libstallplane.so, and a distribution's run-time package has only
     * libstallplane.so.0.
     */
    static const char *const places[] = {AGENT_LIBRARY, AGENT_LIBRARY ".0",
                                         ("../lib/" AGENT_LIBRARY ".0"), ("../lib/" AGENT_LIBRARY)};

    return find_installed(places, ARRAY_LENGTH(places));
}

/*
 * Sets the variable to `library` and returns NULL. But if the variable already holds another tool's
 * path, leaves it unchanged and returns that path, since the variable can name only one tool.
 */
static const char *set_unless_taken(const char *variable, const char *library)
{
    const char *current = getenv(variable);

    if (current && *current && !strstr(current, AGENT_LIBRARY))
        return current;
    setenv(variable, library, 1);
    return NULL;
}

/*
 * Tells the agent how many seccomp filters this process has. Those filters are known to be
 * harmless, because this process makes the same syscalls as the agent. So the agent needs to test
 * whether its syscalls are allowed only if the job has added filters.
 */
static void export_filter_count(void)
{
    char status[PROC_STATUS_BYTES] = "";
    AUTO_CLOSE int fd = open("/proc/self/status", O_RDONLY | O_CLOEXEC);

    if (read(fd, status, sizeof(status) - 1) <= 0 || !seccomp_filters_in(status))
        return;
    AUTO_FREE char *count = format_string("%lu", seccomp_filters_in(status));

    setenv(SECCOMP_ENVIRONMENT, count, 1);
}

struct error *agent_listen(char token[AGENT_TOKEN_BYTES], char address[AGENT_ADDRESS_BYTES],
                           int *listener_fd)
{
    char name[SOCKET_NAME_BYTES];
    struct error *error = socket_listen(name, listener_fd);

    if (error)
        return error;
    error = random_hex(AGENT_TOKEN_BYTES, token);
    if (error)
        return error;
    snprintf(address, AGENT_ADDRESS_BYTES, "%s:%.*s", name, AGENT_TOKEN_BYTES, token);
    return NULL;
}

void agent_environment_prepare(struct collector_request *request, const char *address)
{
    setenv(AGENT_ENVIRONMENT, address, 1);
    export_filter_count();

    AUTO_FREE char *library = agent_find_library();
    char *reason = request->no_gpu_reason;
    size_t reason_bytes = sizeof(request->no_gpu_reason);
    bool wants_gpu = request->level != LEVEL_LIGHT;
    const char *nvtx_tool = library ? set_unless_taken(NVTX_VARIABLE, library) : NULL;
    const char *cuda_tool = library && wants_gpu ? set_unless_taken(CUDA_VARIABLE, library) : NULL;

    if (nvtx_tool)
        snprintf(request->notice, sizeof(request->notice),
                 "NVTX ranges went to another tool: " NVTX_VARIABLE " was set to %s (unset it).",
                 nvtx_tool);
    if (!library)
        snprintf(reason, reason_bytes,
                 AGENT_LIBRARY " is not beside stallplane or in ../lib (put it there)");
    else if (!wants_gpu)
        snprintf(reason, reason_bytes, LIGHT_REASON);
    else if (cuda_tool)
        snprintf(reason, reason_bytes, CUDA_VARIABLE " was already set, to %s (unset it)",
                 cuda_tool);
}

void agent_environment_explain_no_gpu(struct collector_request *request)
{
    AUTO_FREE char *library = agent_find_library();
    AUTO_FREE char *quoted_library = text_for_shell(library ?: "/path/to/" AGENT_LIBRARY);

    if (request->level == LEVEL_LIGHT)
        snprintf(request->no_gpu_reason, sizeof(request->no_gpu_reason), LIGHT_REASON);
    else
        snprintf(request->no_gpu_reason, sizeof(request->no_gpu_reason),
                 "a job that stallplane did not start has no GPU timeline, unless CUDA "
                 "loaded " AGENT_LIBRARY " into it (start it with " CUDA_VARIABLE "=%s)",
                 quoted_library);
}
