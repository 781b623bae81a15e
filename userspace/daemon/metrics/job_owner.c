// SPDX-License-Identifier: BSD-2-Clause
/* Reads a job's user from /proc, and its Slurm job and Kubernetes pod from its cgroup. */
#include "daemon/metrics/job_owner.h"

#include <pwd.h>

#include "base/files.h"
#include "base/text.h"

#define POD_LOGS "/var/log/pods"
#define MIN_POD_UID_BYTES 32 /* a static pod's UID is this short because it has no dashes */

static void read_user(uint32_t pid, struct job_owner *owner)
{
    AUTO_FREE char *path = format_string("/proc/%u", pid);
    struct stat directory;

    /*
     * Use the owner of /proc/PID itself. If the process is not dumpable, root owns the files
     * inside.
     */
    if (stat(path, &directory) < 0)
        return;
    const struct passwd *user = getpwuid(directory.st_uid);

    if (user)
        snprintf(owner->user, sizeof(owner->user), "%s", user->pw_name);
    else
        snprintf(owner->user, sizeof(owner->user), "%u", directory.st_uid);
}

/*
 * The cgroup's path is /slurm/uid_1000/job_7/step_0 in cgroup v1, and
 * /system.slice/slurmstepd.scope/job_7/step_0 in v2. From Slurm 26.05, the v2 path has the job's
 * SLUID, such as s5K1KKYAYG5D00, in place of job_7.
 */
static void read_slurm_job(const char *cgroups, struct job_owner *owner)
{
    for (const char *slurm = cgroups; (slurm = strstr(slurm, "slurm")); slurm++) {
        const char *job = strstr(slurm, "/job_");

        if (sscanf(slurm, "slurmstepd.scope/s%14[0-9A-Z]", owner->slurm_job + 1) == 1) {
            owner->slurm_job[0] = 's';
            return;
        }
        if (job && job < strchrnul(slurm, '\n') &&
            sscanf(job, "/job_%15[0-9]", owner->slurm_job) == 1)
            return;
    }
}

/* A pod's cgroup has "podUID" in its name, and its log directory is named NAMESPACE_NAME_UID. */
static void read_pod(const char *cgroups, const char *pod_logs, struct job_owner *owner)
{
    AUTO_CLOSEDIR DIR *directory = opendir(pod_logs);
    AUTO_FREE char *dashed = copy_string(cgroups);

    /* The kubelet's systemd cgroup driver writes the UID's dashes as underscores. */
    for (char *at = dashed; (at = strchr(at, '_'));)
        *at = '-';
    for (const struct dirent *entry; directory && (entry = readdir(directory));) {
        struct job_owner found = *owner;
        char uid[64];

        if (sscanf(entry->d_name, "%63[^_]_%255[^_]_%63s", found.k8s_namespace, found.k8s_pod,
                   uid) != 3 ||
            strlen(uid) < MIN_POD_UID_BYTES)
            continue;
        AUTO_FREE char *name = format_string("pod%s", uid);

        if (strstr(dashed, name)) {
            *owner = found;
            return;
        }
    }
}

void job_owner_read_cgroups(const char *cgroups, const char *pod_logs, struct job_owner *owner)
{
    read_slurm_job(cgroups, owner);
    read_pod(cgroups, pod_logs, owner);
}

struct job_owner job_owner_of(uint32_t pid)
{
    AUTO_FREE char *path = format_string("/proc/%u/cgroup", pid), *cgroups = NULL;
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    struct job_owner owner = {0};
    size_t capacity = 0;

    read_user(pid, &owner);
    if (file && getdelim(&cgroups, &capacity, '\0', file) > 0)
        job_owner_read_cgroups(cgroups, POD_LOGS, &owner);
    return owner;
}

bool job_owners_match(const struct job_owner *a, const struct job_owner *b)
{
    return strcmp(a->user, b->user) == 0 && strcmp(a->slurm_job, b->slurm_job) == 0 &&
           strcmp(a->k8s_namespace, b->k8s_namespace) == 0;
}

static void append_field(char **text, const char *what, const char *value)
{
    AUTO_FREE char *words = format_string("%s %s", what, value);

    if (*value)
        text_append(text, ", ", words);
}

char *job_owner_describe(const struct job_owner *owner)
{
    char *text = NULL;

    append_field(&text, "user", owner->user);
    append_field(&text, "Slurm job", owner->slurm_job);
    append_field(&text, "namespace", owner->k8s_namespace);
    append_field(&text, "pod", owner->k8s_pod);
    return text;
}
