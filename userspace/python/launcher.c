// SPDX-License-Identifier: BSD-2-Clause
/*
 * The `stallplane` that pip puts on PATH. It execs the real command, inside the installed package.
 *
 * A script would change what a recorded job inherits. Python ignores SIGPIPE before any code can
 * see whether it was already ignored, and a shell edits the environment.
 */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define EXIT_OWN_FAILURE 125 /* the same as `record` uses */
/* Relative to this launcher: the package in a prefix or a venv, or under pip's --target. */
#define COMMAND_PATTERN "/../{lib*/*/*-packages/,}stallplane/bin/stallplane"

/* Several Pythons may share a prefix. The last to install the package also wrote this launcher. */
static const char *newest_match(const glob_t *found)
{
    const char *path = found->gl_pathv[0];
    time_t latest = 0;
    struct statx status; /* stat itself would need glibc 2.33 */

    for (size_t i = 0; i < found->gl_pathc; i++) {
        if (statx(AT_FDCWD, found->gl_pathv[i], 0, STATX_CTIME, &status) == 0 &&
            status.stx_ctime.tv_sec > latest) {
            path = found->gl_pathv[i];
            latest = status.stx_ctime.tv_sec;
        }
    }
    return path;
}

int main(int argc, char **argv)
{
    char self[PATH_MAX], pattern[2 * sizeof(self) + sizeof(COMMAND_PATTERN)], *end = pattern;
    glob_t found;

    if (!realpath("/proc/self/exe", self)) {
        perror("stallplane: cannot read /proc/self/exe");
        return EXIT_OWN_FAILURE;
    }
    const char *directory = dirname(self);

    /* Escape the characters that are special to glob. */
    for (const char *at = directory; *at; at++) {
        if (strchr("\\*?[{},", *at))
            *end++ = '\\';
        *end++ = *at;
    }
    memcpy(end, COMMAND_PATTERN, sizeof(COMMAND_PATTERN));
    if (glob(pattern, GLOB_BRACE, NULL, &found) != 0) {
        fprintf(stderr,
                "stallplane: its Python package is not installed near %s (install it again, or "
                "run python -m stallplane)\n",
                directory);
        return EXIT_OWN_FAILURE;
    }
    const char *command = newest_match(&found);

    execv(command, argv);
    fprintf(stderr, "stallplane: cannot run %s: %s\n", command, strerror(errno));
    return EXIT_OWN_FAILURE;
}
