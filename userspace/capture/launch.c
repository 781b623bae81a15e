// SPDX-License-Identifier: BSD-2-Clause
/* Identifies a launch from the environment variables that each launcher sets. */
#include "capture/launch.h"

#include <sys/utsname.h>

#include "base/hash.h"
#include "base/text.h"
#include "base/units.h"

/* The innermost launcher comes first: srun often starts one torchrun on each host. */
static const struct launcher {
    /* Each member names environment variables. */
    const char *task;
    const char *task_count;
    const char *identity[4]; /* at least one must be set */
} launchers[] = {
    {.task = "RANK",
     .task_count = "WORLD_SIZE",
     .identity = {"TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT", "SLURM_JOB_ID"}},
    {.task = "HOROVOD_RANK",
     .task_count = "HOROVOD_SIZE",
     .identity = {"HOROVOD_GLOO_RENDEZVOUS_ADDR", "HOROVOD_GLOO_RENDEZVOUS_PORT"}},
    {.task = "OMPI_COMM_WORLD_RANK",
     .task_count = "OMPI_COMM_WORLD_SIZE",
     .identity = {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"}},
    {.task = "PMI_RANK",
     .task_count = "PMI_SIZE",
     .identity = {"PMI_JOBID", "SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"}},
    /*
     * Not SLURM_NTASKS: it and SLURM_PROCID are also set in an sbatch script, which srun did not
     * start.
     */
    {.task = "SLURM_PROCID",
     .task_count = "SLURM_STEP_NUM_TASKS",
     .identity = {"SLURM_JOB_ID", "SLURM_STEP_ID"}},
};

static bool read_number(const char *variable, uint64_t *number)
{
    const char *text = getenv(variable);

    return text && parse_unsigned(text, number) && *number <= UINT32_MAX;
}

/*
 * A loopback address is hashed together with the host's name, because unrelated jobs on different
 * hosts may all use 127.0.0.1:29500, which is torchrun's default.
 */
static uint64_t hash_identity(uint64_t hash, const char *value)
{
    struct utsname system = {0};

    if (value && (starts_with(value, "127.") || is_listed(" localhost ::1 ", value)))
        uname(&system);
    return hash_text(hash_text(hash, value), system.nodename);
}

static bool identify(const struct launcher *launcher, struct launch *launch)
{
    uint64_t task, count;
    bool is_identified = false;

    if (!read_number(launcher->task, &task) || !read_number(launcher->task_count, &count) ||
        count < 2 || task >= count)
        return false;
    /* When Slurm requeues a job, both Slurm ids stay the same, so hash the restart count too. */
    uint64_t id = hash_text(hash_text(count, launcher->task), getenv("SLURM_RESTART_COUNT"));

    for (size_t i = 0; i < ARRAY_LENGTH(launcher->identity) && launcher->identity[i]; i++) {
        const char *value = getenv(launcher->identity[i]);

        is_identified |= value && *value;
        id = hash_identity(id, value);
    }
    *launch = (struct launch){.id = id, .task = (uint32_t)task, .tasks = (uint32_t)count};
    return is_identified;
}

bool launch_from_environment(struct launch *launch)
{
    for (size_t i = 0; i < ARRAY_LENGTH(launchers); i++)
        if (identify(&launchers[i], launch))
            return true;
    return false;
}
