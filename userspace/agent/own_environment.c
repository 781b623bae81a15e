// SPDX-License-Identifier: BSD-2-Clause
#include "agent/own_environment.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/recorder_link.h"

enum variable {
    AGENT,
    NVTX,
    CUDA,
    VARIABLES
};

static const char *const names[VARIABLES] = {AGENT_ENVIRONMENT, "NVTX_INJECTION64_PATH",
                                             "CUDA_INJECTION64_PATH"};
/* For putenv: setenv would keep every value that it was ever given. */
static char entries[VARIABLES][PATH_MAX + 32];

static bool is_ours(enum variable variable)
{
    return getenv(names[variable]) == entries[variable] + strlen(names[variable]) + 1;
}

static void set_if_free(enum variable variable, const char *value)
{
    if (!*value || (*(getenv(names[variable]) ?: "") && !is_ours(variable)))
        return;
    snprintf(entries[variable], sizeof(entries[variable]), "%s=%s", names[variable], value);
    putenv(entries[variable]);
}

const char *own_environment_set(const char *agent_address, bool wants_gpu)
{
    own_environment_clear(); /* of a forked child's parent */
    set_if_free(AGENT, agent_address);
    set_if_free(NVTX, own_library_path());
    if (wants_gpu)
        set_if_free(CUDA, own_library_path());
    const char *injected = getenv(names[CUDA]);

    return wants_gpu && injected && !strstr(injected, "libstallplane.so") ? injected : NULL;
}

void own_environment_clear(void)
{
    for (enum variable variable = 0; variable < VARIABLES; variable++)
        if (is_ours(variable))
            unsetenv(names[variable]);
}
