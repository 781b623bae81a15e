// SPDX-License-Identifier: BSD-2-Clause
/*
 * Linked only into the static build, which cannot load the NSS libraries that resolve LDAP or
 * systemd users. This file runs the machine's getent instead. `make static` has the linker redirect
 * getpwuid and initgroups here.
 */
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/files.h"
#include "base/vector.h"

#define GETENT "/usr/bin/getent"

struct passwd *__real_getpwuid(uid_t uid);
struct passwd *__wrap_getpwuid(uid_t uid);
int __real_initgroups(const char *name, gid_t gid);
int __wrap_initgroups(const char *name, gid_t gid);

/* Returns the first line of getent's output, which the caller frees, or NULL. */
static char *ask_getent(const char *database, const char *key)
{
    char *arguments[] = {GETENT, "--", (char *)database, (char *)key, NULL}, *line = NULL;
    posix_spawn_file_actions_t actions;
    size_t capacity = 0;
    int ends[2];
    pid_t child;

    if (pipe2(ends, O_CLOEXEC) < 0)
        return NULL;
    AUTO_FCLOSE FILE *output = fdopen(ends[0], "r");

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    int failure = posix_spawn(&child, GETENT, &actions, NULL, arguments, (char *[]){NULL});

    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (failure)
        return NULL;
    if (!output || getline(&line, &capacity, output) <= 0)
        free(take(line));
    TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    return line;
}

struct passwd *__wrap_getpwuid(uid_t uid)
{
    struct passwd *local = __real_getpwuid(uid);
    AUTO_FREE char *key = format_string("%u", uid);
    AUTO_FREE char *line = local ? NULL : ask_getent("passwd", key);
    AUTO_FCLOSE FILE *entry = line ? fmemopen(line, strlen(line), "r") : NULL;

    return entry ? fgetpwent(entry) : local;
}

/* getent prints "NAME GID...". It is asked even for a local user, who may be in LDAP groups. */
int __wrap_initgroups(const char *name, gid_t gid)
{
    AUTO_FREE char *line = ask_getent("initgroups", name);
    VECTOR(gid_t) groups = {0};

    if (!line || strlen(line) < strlen(name))
        return __real_initgroups(name, gid);
    vector_push(&groups, gid);
    for (char *at = line + strlen(name), *end;; at = end) {
        gid_t group = (gid_t)strtoul(at, &end, 10);

        if (end == at)
            break;
        vector_push(&groups, group);
    }
    int result = setgroups(groups.count, groups.items);

    vector_deinit(&groups);
    return result;
}
