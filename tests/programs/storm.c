// SPDX-License-Identifier: BSD-2-Clause
/*
 * storm getppid|pingpong|yield|alternate|nap COUNT
 *
 * The worst cases for a tracer: the cheapest syscall, and two processes on one CPU passing a byte
 * back and forth, or only yielding. Also a call that succeeds in turn with one that fails, and
 * short sleeps. Prints the nanoseconds that each took.
 */
#include <err.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "formats/array_length.h"

static void pin_to_last_cpu(void)
{
    cpu_set_t cpus;
    int cpu = CPU_SETSIZE - 1;

    if (sched_getaffinity(0, sizeof(cpus), &cpus) < 0)
        err(1, "sched_getaffinity");
    while (!CPU_ISSET(cpu, &cpus))
        cpu--;
    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    if (sched_setaffinity(0, sizeof(cpus), &cpus) < 0)
        err(1, "sched_setaffinity");
}

static uint64_t call_getppid(long count)
{
    uint64_t start_ns = monotonic_ns();

    while (count--)
        syscall(SYS_getppid);
    return monotonic_ns() - start_ns;
}

static uint64_t alternate_calls(long count)
{
    uint64_t start_ns = monotonic_ns();

    while (count--)
        syscall(count % 2 ? SYS_getppid : SYS_fchdir, -1);
    return monotonic_ns() - start_ns;
}

static uint64_t nap(long count)
{
    uint64_t start_ns = monotonic_ns();

    while (count--)
        usleep(1000);
    return monotonic_ns() - start_ns;
}

static uint64_t play_ping_pong(long count)
{
    int ping[2], pong[2];
    char ball = 0;

    if (pipe(ping) < 0 || pipe(pong) < 0)
        err(1, "pipe");
    if (fork() == 0) {
        close(ping[1]);
        while (read(ping[0], &ball, 1) == 1 && write(pong[1], &ball, 1) == 1)
            continue;
        _exit(0);
    }
    uint64_t start_ns = monotonic_ns();
    while (count--)
        if (write(ping[1], &ball, 1) != 1 || read(pong[0], &ball, 1) != 1)
            err(1, "ping-pong");
    uint64_t elapsed_ns = monotonic_ns() - start_ns;

    close(ping[1]);
    wait(NULL);
    return elapsed_ns;
}

static uint64_t yield_in_turn(long count)
{
    pid_t child = fork();
    uint64_t start_ns = monotonic_ns();

    while (count--)
        sched_yield();
    if (child == 0)
        _exit(0);
    wait(NULL);
    return monotonic_ns() - start_ns;
}

static const struct {
    const char *name;
    uint64_t (*run)(long count);
} storms[] = {
    {"getppid", call_getppid},
    {"pingpong", play_ping_pong},
    {"yield", yield_in_turn},
    {"alternate", alternate_calls},
    {"nap", nap},
};

int main(int argc, char **argv)
{
    long count = argc == 3 ? strtol(argv[2], NULL, 10) : 0;

    pin_to_last_cpu();
    for (size_t i = 0; count > 0 && i < ARRAY_LENGTH(storms); i++) {
        if (strcmp(argv[1], storms[i].name) == 0) {
            printf("%.1f\n", (double)storms[i].run(count) / (double)count);
            return 0;
        }
    }
    errx(2, "usage: storm getppid|pingpong|yield|alternate|nap COUNT");
}
