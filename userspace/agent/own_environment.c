// SPDX-License-Identifier: BSD-2-Clause
/* Sets and clears the environment variables for a recording that stallplane_start began. */
#include "agent/own_environment.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/recorder_link.h"

enum variable {
    AGENT,
    READER,
    NVTX,
    CUDA,
    VARIABLES
};

static const char *const names[VARIABLES] = {AGENT_ENVIRONMENT, READER_ENVIRONMENT,
                                             "NVTX_INJECTION64_PATH", "CUDA_INJECTION64_PATH"};
/* Storage for putenv. setenv would leak every value that it was given. */
static char entries[VARIABLES][PATH_MAX + 32];

static bool is_ours(enum variable variable)
{
    return getenv(names[variable]) == entries[variable] + strlen(names[variable]) + 1;
}

static void set_unless_taken(enum variable variable, const char *value)
{
    if (!*value)
        return;
    const char *current = getenv(names[variable]);

    if (current && *current && !is_ours(variable))
        return;
    snprintf(entries[variable], sizeof(entries[variable]), "%s=%s", names[variable], value);
    putenv(entries[variable]);
}

const char *own_environment_set(const char *agent_address, int reader_pid, bool wants_gpu)
{
    char reader[16];

    own_environment_clear(); /* a forked child inherits its parent's values */
    set_unless_taken(AGENT, agent_address);
    snprintf(reader, sizeof(reader), "%d", reader_pid);
    if (reader_pid && is_ours(AGENT))
        set_unless_taken(READER, reader);
    set_unless_taken(NVTX, own_library_path());
    if (wants_gpu)
        set_unless_taken(CUDA, own_library_path());
    const char *injected = getenv(names[CUDA]);

    return wants_gpu && injected && !strstr(injected, "libstallplane.so") ? injected : NULL;
}

void own_environment_clear(void)
{
    for (enum variable variable = 0; variable < VARIABLES; variable++)
        if (is_ours(variable))
            unsetenv(names[variable]);
}
