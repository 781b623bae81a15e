// SPDX-License-Identifier: BSD-2-Clause
/* Classifies waits by the syscall's class and the form of the resource's name. */
#include "analyze/window/waits.h"

#include <ctype.h>

#include "base/os/syscalls.h"
#include "base/text.h"
#include "formats/records.h"

bool is_write(const char *syscall)
{
    return syscall_has(syscall, SYSCALL_WRITES_DATA);
}

bool is_idle_read(const char *syscall, const char *resource)
{
    return syscall_has(syscall, SYSCALL_WAITS_FOR_ASYNC_IO) ||
           (resource && (starts_with(resource, "/proc/") || starts_with(resource, "/sys/")));
}

bool is_multiplexing(const char *syscall)
{
    return syscall_has(syscall, SYSCALL_MULTIPLEXES);
}

bool is_peer(const char *resource)
{
    return resource && (isdigit((unsigned char)*resource) || *resource == '[') &&
           strchr(resource, ':') && isdigit((unsigned char)strrchr(resource, ':')[1]);
}

bool is_channel_read(const char *syscall, const char *resource)
{
    return resource && syscall_has(syscall, SYSCALL_READS_STREAM) &&
           (starts_with(resource, RESOURCE_PREFIX_PIPE) ||
            starts_with(resource, RESOURCE_PREFIX_UNIX) || is_peer(resource));
}

bool is_path(const char *resource)
{
    return resource && (*resource == '/' || starts_with(resource, ".../"));
}

static enum wait_kind futex_kind(const char *resource)
{
    if (strcmp(resource, RESOURCE_NAME_GIL) == 0)
        return WAIT_GIL;
    if (starts_with(resource, RESOURCE_PREFIX_SEMAPHORE))
        return WAIT_SEMAPHORE;
    return starts_with(resource, RESOURCE_PREFIX_MUTEX) ? WAIT_LOCK : WAIT_OTHER_THREAD;
}

enum wait_kind wait_kind_of(const char *syscall, const char *resource, bool is_stream, bool is_io)
{
    const char *name = resource ?: "";

    if (!syscall)
        return WAIT_FAULT;
    if (starts_with(name, RESOURCE_PREFIX_PIPE) ||
        (is_stream && is_path(name) && !starts_with(name, "/dev/")))
        return WAIT_PIPE;
    if (strcmp(syscall, "futex") == 0)
        return futex_kind(name);
    if (starts_with(name, RESOURCE_PREFIX_UNIX))
        return WAIT_LOCAL_SOCKET;
    if (is_peer(name) || starts_with(name, RESOURCE_PREFIX_SOCKET) || !strcmp(syscall, "connect"))
        return WAIT_PEER;
    if (syscall_has(syscall, SYSCALL_SLEEPS))
        return WAIT_SLEEP;
    if (syscall_has(syscall, SYSCALL_LOCKS))
        return WAIT_LOCK;
    if (syscall_has(syscall, SYSCALL_MAPS_MEMORY) && !is_io)
        return WAIT_MEMORY;
    /* Network file systems and object stores upload the written data when the file is closed. */
    if ((syscall_has(syscall, SYSCALL_CHANGES_FILES) || strcmp(syscall, "close") == 0) &&
        !is_stream)
        return WAIT_FILE_WRITE;
    if (is_io || syscall_has(syscall, SYSCALL_READS_FILES) || (is_path(name) && !is_stream))
        return WAIT_FILE_READ;
    return WAIT_OTHER_THREAD;
}
