// SPDX-License-Identifier: BSD-2-Clause
/*
 * Preloaded, it moves the wall clock of one process tree and leaves the machine's alone. The file
 * that CLOCK_JUMP_FILE names is a symbolic link, whose target is the number of seconds to add.
 */
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
int clock_gettime(clockid_t clock, struct timespec *now)
{
    const char *path = getenv("CLOCK_JUMP_FILE");
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    char seconds[32] = "";

    if (!result && clock == CLOCK_REALTIME && path &&
        readlink(path, seconds, sizeof(seconds) - 1) > 0)
        now->tv_sec += strtol(seconds, NULL, 10);
    return result;
}

time_t time(time_t *out)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    if (out)
        *out = now.tv_sec;
    return now.tv_sec;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
