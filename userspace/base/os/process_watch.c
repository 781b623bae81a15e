// SPDX-License-Identifier: BSD-2-Clause
/* Polls a pidfd, or rereads a `stat` file. Neither is misled when the process's id is reused. */
#include "base/os/process_watch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/memory.h"

#define REREAD_PERIOD_MS 100

int process_watch_init(struct process_watch *watch, uint32_t pid)
{
    char path[64];

    *watch = (struct process_watch){.fd = (int)syscall(SYS_pidfd_open, pid, 0), .is_pidfd = true};
    if (watch->fd >= 0)
        return 0;
    if (errno == ESRCH)
        return ESRCH;
    /* The process's own `stat` would add up the times of all its threads at each read. */
    snprintf(path, sizeof(path), "/proc/%u/task/%u/stat", pid, pid);
    *watch = (struct process_watch){.fd = open(path, O_RDONLY | O_CLOEXEC)};
    if (watch->fd >= 0)
        return 0;
    return errno == ENOENT ? ESRCH : errno;
}

void process_watch_deinit(struct process_watch *watch)
{
    close_indirect(&watch->fd);
}

/* The file has "PID (NAME) STATE" and then numbers. The name may contain parentheses. */
static bool stat_shows_end(int fd)
{
    enum {
        NUMBERS_UP_TO_THREADS = 17
    };
    char text[1024];
    ssize_t length = pread(fd, text, sizeof(text) - 1, 0);
    long threads = 0;

    if (length < 0)
        return errno == ESRCH || errno == ENOENT;
    text[length] = '\0';
    char *at = strrchr(text, ')');

    if (!at || strlen(at) < strlen(") S ") || !strchr("ZX", at[2]))
        return false;
    /* The main thread is also a zombie if it has exited and left the others running. */
    at += strlen(") S");
    for (int i = 0; i < NUMBERS_UP_TO_THREADS; i++)
        threads = strtol(at, &at, 10);
    return threads <= 1;
}

bool process_watch_has_ended(const struct process_watch *watch)
{
    if (watch->is_pidfd)
        return poll(&(struct pollfd){.fd = watch->fd, .events = POLLIN}, 1, 0) > 0;
    return watch->fd >= 0 && stat_shows_end(watch->fd);
}

bool process_watch_poll(const struct process_watch *watch, struct pollfd *fds, size_t count,
                        int timeout_ms)
{
    uint64_t deadline_ns =
        timeout_ms < 0 ? UINT64_MAX : monotonic_ns() + (uint64_t)timeout_ms * MILLISECOND;
    struct pollfd all[MAX_WATCHED_FDS + 1];

    memcpy(all, fds, count * sizeof(*fds));
    all[count] = (struct pollfd){.fd = watch->is_pidfd ? watch->fd : -1, .events = POLLIN};
    for (;;) {
        uint64_t left_ns = sub_sat(deadline_ns, monotonic_ns());
        uint64_t pause_ms = watch->is_pidfd ? INT32_MAX : REREAD_PERIOD_MS;

        if (left_ns / MILLISECOND < pause_ms)
            pause_ms = (left_ns + MILLISECOND - 1) / MILLISECOND;
        int ready = TEMP_FAILURE_RETRY(poll(all, count + 1, (int)pause_ms));

        memcpy(fds, all, count * sizeof(*fds));
        if (ready || process_watch_has_ended(watch))
            return true;
        if (monotonic_ns() >= deadline_ns)
            return false;
    }
}
