// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/window/waits.h"

#include <ctype.h>

#include "base/text.h"
#include "formats/records.h"

static const char writing[] =
    " write writev pwrite64 pwritev pwritev2 fsync fdatasync sync syncfs sync_file_range msync"
    " ftruncate fallocate copy_file_range sendfile rename renameat renameat2 unlink unlinkat "
    "creat ";
/* These need no descriptor to be about files. */
static const char reading[] =
    " open openat openat2 stat lstat newfstatat statx access faccessat faccessat2 readlink"
    " readlinkat getdents64 readahead io_getevents io_pgetevents io_submit io_uring_enter ";

bool is_idle_read(const char *syscall, const char *resource)
{
    return is_listed(" io_getevents io_pgetevents io_uring_enter ", syscall) ||
           (resource && (starts_with(resource, "/proc/") || starts_with(resource, "/sys/")));
}

bool is_multiplexing(const char *syscall)
{
    return is_listed(" poll ppoll select pselect6 epoll_wait epoll_pwait epoll_pwait2 ", syscall);
}

bool is_peer(const char *resource)
{
    return resource && (isdigit((unsigned char)*resource) || *resource == '[') &&
           strchr(resource, ':') && isdigit((unsigned char)strrchr(resource, ':')[1]);
}

bool is_channel_read(const char *syscall, const char *resource)
{
    return resource && is_listed(" read readv recvfrom recvmsg ", syscall) &&
           (starts_with(resource, RESOURCE_PREFIX_PIPE) ||
            starts_with(resource, RESOURCE_PREFIX_UNIX) || is_peer(resource));
}

static bool is_path(const char *resource)
{
    return *resource == '/' || starts_with(resource, ".../");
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
        return strcmp(name, RESOURCE_NAME_GIL) == 0           ? WAIT_GIL
               : starts_with(name, RESOURCE_PREFIX_SEMAPHORE) ? WAIT_SEMAPHORE
               : starts_with(name, RESOURCE_PREFIX_MUTEX)     ? WAIT_LOCK
                                                              : WAIT_OTHER_THREAD;
    if (starts_with(name, RESOURCE_PREFIX_UNIX))
        return WAIT_LOCAL_SOCKET;
    if (is_peer(name) || starts_with(name, RESOURCE_PREFIX_SOCKET) || !strcmp(syscall, "connect"))
        return WAIT_PEER;
    if (is_listed(" nanosleep clock_nanosleep ", syscall))
        return WAIT_SLEEP;
    if (is_listed(" flock fcntl semop semtimedop ", syscall))
        return WAIT_LOCK;
    if (is_listed(" mmap munmap mremap madvise brk mprotect ", syscall) && !is_io)
        return WAIT_MEMORY;
    if (is_listed(writing, syscall) && !is_stream)
        return WAIT_FILE_WRITE;
    return is_io || is_listed(reading, syscall) || (is_path(name) && !is_stream)
               ? WAIT_FILE_READ
               : WAIT_OTHER_THREAD;
}
