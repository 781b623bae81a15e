// SPDX-License-Identifier: BSD-2-Clause
/* Walks up a cgroup's ancestors in /sys/fs/cgroup to find the tightest limit. */
#include "collect/proc/cgroup_limits.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/text.h"

/* A limit this high means that there is none: v1 then has a huge number, and v2 has "max". */
#define NO_LIMIT_BYTES (UINT64_C(1) << 62)

static const struct hierarchy {
    const char *controllers; /* as written in /proc/self/cgroup, with the colons */
    const char *mount, *limit, *usage;
    const char *cached[2]; /* the labels of the page cache's sizes in memory.stat */
} hierarchies[] = {
    {
        .controllers = "::",
        .mount = "/sys/fs/cgroup",
        .limit = "memory.max",
        .usage = "memory.current",
        .cached = {"active_file ", "inactive_file "},
    },
    {
        .controllers = ":memory:",
        .mount = "/sys/fs/cgroup/memory",
        .limit = "memory.limit_in_bytes",
        .usage = "memory.usage_in_bytes",
        .cached = {"total_active_file ", "total_inactive_file "},
    },
};

/* Returns the number after `label`, on the first line that begins with the label and a digit. */
static uint64_t read_number(const char *directory, const char *name, const char *label,
                            uint64_t fallback)
{
    AUTO_FREE char *path = format_string("%s/%s", directory, name);
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    char line[256];

    while (file && fgets(line, sizeof(line), file))
        if (starts_with(line, label) && isdigit((unsigned char)line[strlen(label)]))
            return strtoull(line + strlen(label), NULL, 10);
    return fallback;
}

static uint64_t headroom_of(const struct hierarchy *hierarchy, const char *directory)
{
    uint64_t limit = read_number(directory, hierarchy->limit, "", UINT64_MAX);

    if (limit >= NO_LIMIT_BYTES)
        return UINT64_MAX;
    uint64_t used = read_number(directory, hierarchy->usage, "", 0);

    for (size_t i = 0; i < ARRAY_LENGTH(hierarchy->cached); i++)
        used = sub_sat(used, read_number(directory, "memory.stat", hierarchy->cached[i], 0));
    return sub_sat(limit, used);
}

/*
 * Returns the least headroom among `group` and its ancestors. Some containers mount only their own
 * cgroup. The directory for `group` is then missing, and its limit is read from the mount's top
 * directory.
 */
static uint64_t headroom_up_from(const struct hierarchy *hierarchy, char *group)
{
    uint64_t minimum = UINT64_MAX;

    for (char *end = strchrnul(group, '\n'); end; end = strrchr(group, '/')) {
        *end = '\0';
        AUTO_FREE char *directory = format_string("%s%s", hierarchy->mount, group);

        minimum = min_u64(minimum, headroom_of(hierarchy, directory));
    }
    return minimum;
}

uint64_t memory_headroom_bytes(void)
{
    AUTO_FCLOSE FILE *groups = fopen("/proc/self/cgroup", "re");
    uint64_t minimum = UINT64_MAX;
    char line[PATH_MAX];

    while (groups && fgets(line, sizeof(line), groups)) {
        char *rest = strchrnul(line, ':');

        for (size_t i = 0; i < ARRAY_LENGTH(hierarchies); i++)
            if (starts_with(rest, hierarchies[i].controllers))
                minimum =
                    min_u64(minimum, headroom_up_from(&hierarchies[i],
                                                      rest + strlen(hierarchies[i].controllers)));
    }
    return minimum;
}

/*
 * Returns the quota in millicpus, or UINT64_MAX if there is none. v2's cpu.max holds "QUOTA
 * PERIOD". With no quota, QUOTA is "max" in v2 and -1 in v1.
 */
static uint64_t quota_of(const char *group)
{
    AUTO_FREE char *v2 = format_string("/sys/fs/cgroup%s", group);
    AUTO_FREE char *v1 = format_string("/sys/fs/cgroup/cpu%s", group);
    uint64_t quota_us = read_number(v2, "cpu.max", "", 0);
    AUTO_FREE char *text_before_period = format_string("%" PRIu64 " ", quota_us);
    uint64_t period_us = read_number(v2, "cpu.max", text_before_period, 0);

    if (!quota_us) {
        quota_us = read_number(v1, "cpu.cfs_quota_us", "", 0);
        period_us = read_number(v1, "cpu.cfs_period_us", "", 0);
    }
    return quota_us && period_us ? quota_us * 1000 / period_us : UINT64_MAX;
}

uint32_t cpu_quota_find(char *cgroup)
{
    AUTO_FREE char *group = copy_string(cgroup);
    uint64_t minimum = UINT64_MAX;

    for (char *end = strchr(group, '\0'); end; end = strrchr(group, '/')) {
        *end = '\0';
        uint64_t quota = quota_of(group);

        if (quota < minimum) {
            minimum = quota;
            cgroup[end - group] = '\0';
        }
    }
    return minimum <= UINT32_MAX ? (uint32_t)minimum : 0;
}

uint32_t cpu_quota_millicpus(const char *cgroup)
{
    AUTO_FREE char *group = copy_string(cgroup);

    return cpu_quota_find(group);
}

int cpu_stat_open(const char *cgroup)
{
    AUTO_FREE char *v1 = format_string("/sys/fs/cgroup/cpu%s/cpu.stat", cgroup);
    AUTO_FREE char *v2 = format_string("/sys/fs/cgroup%s/cpu.stat", cgroup);
    int fd = open(v1, O_RDONLY | O_CLOEXEC);

    return fd >= 0 ? fd : open(v2, O_RDONLY | O_CLOEXEC);
}
