// SPDX-License-Identifier: BSD-2-Clause
/* The table of launchers and their variables, and the parser for TensorFlow's TF_CONFIG. */
#include "collect/sources/rank_environment.h"

#include <jansson.h>

#include "base/hash.h"
#include "base/text.h"
#include "base/units.h"

#define MAX_WORLD_SIZE (1 << 24)

/*
 * Each string names an environment variable. The first launcher that matches is used. One launcher
 * can start another, as when srun starts a torchrun on each host. A process then has the variables
 * of both, so the inner launcher (torchrun) is listed before the outer one (srun).
 *
 * The variables in `job` identify the job. They exclude MASTER_ADDR, because the first host may
 * call itself localhost. They also exclude the restart count, because each host keeps its own.
 */
static const struct launcher {
    const char *rank;
    const char *world_size;
    const char *job[3];
    uint32_t min_world_size; /* below this, the launcher only started an ordinary program */
    const char *node;        /* NULL unless `rank` counts only within a node */
} launchers[] = {
    {"RANK", "WORLD_SIZE", {"TORCHELASTIC_RUN_ID", "MASTER_PORT", "SLURM_JOB_ID"}, 1},
    {"LOCAL_RANK", "WORLD_SIZE", {"MASTER_PORT", "SLURM_JOB_ID"}, 2, "NODE_RANK"},
    {"HOROVOD_RANK", "HOROVOD_SIZE", {"HOROVOD_GLOO_RENDEZVOUS_PORT"}, 2},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", {"PMIX_NAMESPACE"}, 2},
    {"PMI_RANK", "PMI_SIZE", {"PMI_JOBID", "SLURM_JOB_ID"}, 2},
    /* Not SLURM_NTASKS: an sbatch script has that and SLURM_PROCID too, but is not a rank. */
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", {"SLURM_JOB_ID", "SLURM_STEP_ID"}, 2},
};

struct environment {
    const char *start;
    const char *end;
};

static const char *value_of(struct environment environment, const char *name)
{
    size_t length = strlen(name);

    for (const char *entry = environment.start; entry < environment.end; entry += strlen(entry) + 1)
        if (strncmp(entry, name, length) == 0 && entry[length] == '=')
            return entry + length + 1;
    return NULL;
}

static bool read_number(struct environment environment, const char *name, uint32_t *number)
{
    const char *text = value_of(environment, name);
    uint64_t parsed;

    if (!text || !parse_unsigned(text, &parsed) || parsed > MAX_WORLD_SIZE)
        return false;
    *number = (uint32_t)parsed;
    return true;
}

static uint64_t job_hash_of(struct environment environment, const struct launcher *launcher,
                            uint32_t world_size)
{
    /* The first letter of the rank variable's name tells the launchers apart. */
    uint64_t hash = hash_mix((unsigned char)*launcher->rank, world_size);

    for (size_t i = 0; i < ARRAY_LENGTH(launcher->job) && launcher->job[i]; i++)
        hash = hash_text(hash, value_of(environment, launcher->job[i]) ?: "");
    return hash;
}

/*
 * Without a run id, the master's address has to tell jobs apart. By default, torchrun's run id is
 * "none" and its port is fixed.
 */
static void read_master(struct environment environment, struct rank_info *info)
{
    const char *run = value_of(environment, "TORCHELASTIC_RUN_ID");
    const char *address = value_of(environment, "MASTER_ADDR");

    if (!address || value_of(environment, "SLURM_JOB_ID") ||
        (run && *run && strcmp(run, "none") != 0))
        return;
    info->is_master_loopback =
        starts_with(address, "127.") || is_listed(" localhost ::1 [::1] 0.0.0.0 ", address);
    info->master = hash_text(1, info->is_master_loopback ? "localhost" : address);
}

/* {"cluster": {"chief": [ADDRESS], "worker": [...]}, "task": {"type": "worker", "index": 0}} */
static bool rank_from_tf_config(const char *text, struct rank_info *info)
{
    static const char *const trainers[] = {"chief", "master", "worker"};
    json_auto_t *config = text ? json_loads(text, 0, NULL) : NULL;
    const json_t *task = json_object_get(config, "task");
    const char *own_type = json_string_value(json_object_get(task, "type")) ?: "";
    uint64_t own_index = (uint64_t)json_integer_value(json_object_get(task, "index"));
    bool is_trainer = false;

    *info = (struct rank_info){0};
    for (size_t i = 0; i < ARRAY_LENGTH(trainers); i++) {
        const json_t *addresses = json_object_get(json_object_get(config, "cluster"), trainers[i]);
        size_t count = json_array_size(addresses);

        if (strcmp(own_type, trainers[i]) == 0 && own_index < count) {
            is_trainer = true;
            info->rank = info->world_size + (uint32_t)own_index;
        }
        info->world_size += (uint32_t)count;
        for (size_t index = 0; index < count; index++)
            info->job =
                hash_text(info->job, json_string_value(json_array_get(addresses, index)) ?: "");
    }
    return is_trainer && info->world_size > 1;
}

bool rank_from_environment(const char *environment, size_t size_bytes, struct rank_info *info)
{
    struct environment entries = {.start = environment, .end = environment + size_bytes};

    for (const struct launcher *launcher = launchers;
         launcher < launchers + ARRAY_LENGTH(launchers); launcher++) {
        *info = (struct rank_info){.is_local = launcher->node != NULL};
        if (!read_number(entries, launcher->rank, &info->rank) ||
            !read_number(entries, launcher->world_size, &info->world_size) ||
            (launcher->node && !read_number(entries, launcher->node, &info->node)) ||
            info->world_size < launcher->min_world_size || info->rank >= info->world_size)
            continue;
        info->job = job_hash_of(entries, launcher, info->world_size);
        /* The launchers that set WORLD_SIZE are those for PyTorch, which also set MASTER_ADDR. */
        if (strcmp(launcher->world_size, "WORLD_SIZE") == 0)
            read_master(entries, info);
        return true;
    }
    return rank_from_tf_config(value_of(entries, "TF_CONFIG"), info);
}
