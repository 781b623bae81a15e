// SPDX-License-Identifier: BSD-2-Clause
#include "collect/syscall_table.h"

#include <asm/unistd.h>

#include "base/memory.h"
#include "base/text.h"

static const char *const names[SYSCALL_LIMIT] = {
#include "syscall_names.inc" /* generated from the kernel's headers */
    [SYSCALL_OTHER] = "other",
};

/* By name, since each architecture has its own selection. Every name has a space on both sides. */
static const struct {
    uint8_t traits;
    const char *names;
} groups[] = {
    {SYSCALL_TAKES_FD | SYSCALL_PACES_INPUT, " read readv pread64 preadv preadv2 "},
    {SYSCALL_TAKES_FD | SYSCALL_RECEIVES, " recvfrom recvmsg recvmmsg "},
    {SYSCALL_TAKES_FD,
     " write writev pwrite64 pwritev pwritev2 sendto sendmsg sendmmsg sendfile splice tee"
     " copy_file_range connect accept accept4 fsync fdatasync sync_file_range syncfs flock fcntl"
     " ftruncate fallocate fadvise64 readahead fstat getdents64 ioctl epoll_wait epoll_pwait"
     " epoll_pwait2 io_uring_enter "},
    {SYSCALL_POLLS | SYSCALL_PACES_INPUT, " poll ppoll "},
    {SYSCALL_RETURNS_FD, " open openat openat2 creat "},
    {SYSCALL_IS_FUTEX, " futex "},
};

const char *syscall_name(uint32_t number)
{
    return number < SYSCALL_LIMIT ? names[number] : NULL;
}

void syscall_fill_traits(uint8_t traits[SYSCALL_LIMIT])
{
    for (size_t number = 0; number < SYSCALL_LIMIT; number++) {
        traits[number] = 0;
        for (size_t i = 0; i < ARRAY_LENGTH(groups); i++)
            if (is_listed(groups[i].names, names[number]))
                traits[number] = groups[i].traits;
    }
}

bool syscall_points_to_its_resource(uint64_t number)
{
    const char *name = number < SYSCALL_LIMIT ? names[number] : NULL;

    for (size_t i = 0; i < ARRAY_LENGTH(groups); i++)
        if ((groups[i].traits & (SYSCALL_POLLS | SYSCALL_IS_FUTEX)) &&
            is_listed(groups[i].names, name))
            return true;
    return false;
}
