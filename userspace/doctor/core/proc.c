// SPDX-License-Identifier: BSD-2-Clause
/* Reads kernel settings and this process's namespaces from /proc and /sys. */
#include "doctor/core/proc.h"

#include "base/files.h"
#include "base/units.h"

/* The fixed inode numbers of the host's namespaces. */
#define INITIAL_PID_NAMESPACE 0xeffffffcU
#define INITIAL_USER_NAMESPACE 0xeffffffdU

char *first_line_of(const char *path)
{
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    char line[256];

    if (!file || !fgets(line, sizeof(line), file))
        return NULL;
    *strchrnul(line, '\n') = '\0';
    return copy_string(line);
}

int kernel_setting(const char *name)
{
    AUTO_FREE char *path = format_string("/proc/sys/kernel/%s", name);
    AUTO_FREE char *line = first_line_of(path);
    int64_t value;

    return line && parse_signed(line, &value) ? (int)value : SETTING_ABSENT;
}

static bool is_other_namespace(const char *path, ino_t initial)
{
    struct stat namespace;

    return stat(path, &namespace) == 0 && namespace.st_ino != initial;
}

bool has_own_pid_namespace(void)
{
    return is_other_namespace("/proc/self/ns/pid", INITIAL_PID_NAMESPACE);
}

bool has_own_user_namespace(void)
{
    return is_other_namespace("/proc/self/ns/user", INITIAL_USER_NAMESPACE);
}
