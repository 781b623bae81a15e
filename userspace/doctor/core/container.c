// SPDX-License-Identifier: BSD-2-Clause
/* Detects the container runtime, and writes remedies in its syntax. */
#include "doctor/core/container.h"

#include "base/files.h"
#include "base/text.h"

#define COMMAND_COLUMNS 60

static bool is_regular_file(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

static bool cgroup_path_contains(const char *substring)
{
    AUTO_FCLOSE FILE *file = fopen("/proc/self/cgroup", "re");
    char line[1024];

    while (file && fgets(line, sizeof(line), file))
        if (strstr(line, substring))
            return true;
    return false;
}

/*
 * sudo clears the environment, so each runtime is also recognised by a file. Kubernetes comes
 * first, because a pod may run on any of the other runtimes.
 */
enum container container_detect(void)
{
    const char *manager = getenv("container") ?: "";

    if (getenv("KUBERNETES_SERVICE_HOST") || access("/run/secrets/kubernetes.io", F_OK) == 0 ||
        cgroup_path_contains("kubepods"))
        return CONTAINER_KUBERNETES;
    if (strcmp(manager, "podman") == 0 || is_regular_file("/run/.containerenv"))
        return CONTAINER_PODMAN;
    if (strcmp(manager, "docker") == 0 || is_regular_file("/.dockerenv"))
        return CONTAINER_DOCKER;
    if (*manager || is_regular_file("/run/systemd/container") ||
        access("/.singularity.d", F_OK) == 0)
        return CONTAINER_OTHER;
    return CONTAINER_NONE;
}

const char *container_name(enum container container)
{
    static const char *const names[] = {
        [CONTAINER_NONE] = "none",
        [CONTAINER_DOCKER] = "Docker",
        [CONTAINER_PODMAN] = "Podman",
        [CONTAINER_KUBERNETES] = "Kubernetes",
        [CONTAINER_OTHER] = "of an unknown kind",
    };

    return names[container];
}

bool container_has_remedies(enum container container)
{
    return container != CONTAINER_NONE && container != CONTAINER_OTHER;
}

/* Continues the command on a new line wherever the next flag would not fit. */
static void add_run_command(struct check *check, const char *program, const char *flags)
{
    AUTO_FREE char *line = format_string("%s run", program);

    while (*flags) {
        const char *next = strstr(flags + 1, " -") ?: strchr(flags, '\0');
        AUTO_FREE char *flag = format_string("%.*s", (int)(next - flags), flags);

        if (strlen(line) + strlen(flag) >= COMMAND_COLUMNS) {
            check_add_command(check, "%s \\", line);
            replace_string(&line, " ");
        }
        text_append(&line, " ", flag);
        flags = *next ? next + 1 : next;
    }
    check_add_command(check, "%s ...", line);
}

bool container_set_remedy(struct check *check, enum container container,
                          struct container_setting setting)
{
    if (!container_has_remedies(container))
        return false;
    if (container == CONTAINER_KUBERNETES) {
        check_set_remedy(check, "put this in the %s's spec",
                         setting.is_in_pod_spec ? "pod" : "container");
        check_add_command(check, "%s", setting.yaml);
    } else {
        check_set_remedy(check, "start the container with");
        add_run_command(check, container == CONTAINER_PODMAN ? "podman" : "docker", setting.flags);
    }
    return true;
}
