// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/window/waits.h"

#include <ctype.h>

#include "base/text.h"
#include "formats/records.h"

static const char writing[] =
    " write writev pwrite64 pwritev pwritev2 fsync fdatasync sync syncfs sync_file_range msync"
    " ftruncate truncate fallocate copy_file_range sendfile rename renameat renameat2 unlink"
    " unlinkat creat mkdir mkdirat rmdir link linkat symlink symlinkat chmod fchmod fchmodat chown"
    " fchown fchownat utimensat setxattr lsetxattr fsetxattr ";
/* These need no descriptor to be about files. */
static const char reading[] =
    " open openat openat2 stat lstat newfstatat statx statfs fstatfs access faccessat faccessat2"
    " readlink readlinkat getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr chdir"
    " getdents64 readahead io_getevents io_pgetevents io_submit io_uring_enter ";

bool is_write(const char *syscall)
{
    return is_listed(" write writev pwrite64 pwritev pwritev2 ", syscall);
}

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
    if (is_listed(" nanosleep clock_nanosleep ", syscall))
        return WAIT_SLEEP;
    if (is_listed(" flock fcntl semop semtimedop ", syscall))
        return WAIT_LOCK;
    if (is_listed(" mmap munmap mremap madvise brk mprotect ", syscall) && !is_io)
        return WAIT_MEMORY;
    /* Network file systems and object stores send what was written as the file is closed. */
    if ((is_listed(writing, syscall) || strcmp(syscall, "close") == 0) && !is_stream)
        return WAIT_FILE_WRITE;
    return is_io || is_listed(reading, syscall) || (is_path(name) && !is_stream)
               ? WAIT_FILE_READ
               : WAIT_OTHER_THREAD;
}
