// SPDX-License-Identifier: BSD-2-Clause
#include "collect/probes/syscall_table.h"

#include <asm/unistd.h>

#include "base/memory.h"
#include "base/text.h"

static const char *const names[SYSCALL_LIMIT] = {
#include "syscall_names.inc" /* generated from the kernel's headers */
    [SYSCALL_OTHER] = "other",
};

/* By name, since each architecture has its own selection. Every name has a space on both sides. */
static const struct {
    uint16_t traits;
    const char *names;
} groups[] = {
    {SYSCALL_TAKES_FD | SYSCALL_PACES_INPUT, " read readv pread64 preadv preadv2 "},
    {SYSCALL_TAKES_FD | SYSCALL_RECEIVES, " recvfrom recvmsg recvmmsg "},
    {SYSCALL_TAKES_FD,
     " write writev pwrite64 pwritev pwritev2 sendto sendmsg sendmmsg sendfile splice tee"
     " copy_file_range connect accept accept4 fsync fdatasync sync_file_range syncfs flock fcntl"
     " ftruncate fallocate fadvise64 readahead fstat getdents64 ioctl epoll_wait epoll_pwait"
     " epoll_pwait2 io_uring_enter fstatfs fchmod fchown fgetxattr fsetxattr flistxattr"
     " fremovexattr getdents lseek "},
    {SYSCALL_POLLS | SYSCALL_PACES_INPUT, " poll ppoll "},
    {SYSCALL_PATH_1 | SYSCALL_RETURNS_FD, " open creat "},
    {SYSCALL_PATH_2 | SYSCALL_TAKES_DIRECTORY | SYSCALL_RETURNS_FD, " openat openat2 "},
    /* Of two paths, the first is named; but a symbolic link's target is only text. */
    {SYSCALL_PATH_1,
     " stat lstat statfs access readlink mkdir mknod rmdir unlink rename link chmod chown lchown"
     " truncate utime utimes getxattr lgetxattr setxattr lsetxattr listxattr llistxattr"
     " removexattr lremovexattr "},
    {SYSCALL_PATH_2 | SYSCALL_TAKES_DIRECTORY,
     " newfstatat statx faccessat faccessat2 readlinkat mkdirat mknodat unlinkat renameat"
     " renameat2 linkat fchmodat fchmodat2 fchownat utimensat futimesat getxattrat setxattrat"
     " listxattrat removexattrat "},
    {SYSCALL_PATH_2, " symlink "},
    {SYSCALL_PATH_3 | SYSCALL_TAKES_DIRECTORY, " symlinkat "},
    {SYSCALL_CLOSES, " close "},
    {SYSCALL_IS_FUTEX, " futex "},
};

const char *syscall_name(uint32_t number)
{
    return number < SYSCALL_LIMIT ? names[number] : NULL;
}

uint16_t syscall_traits(uint64_t number)
{
    const char *name = number < SYSCALL_LIMIT ? names[number] : NULL;

    for (size_t i = 0; i < ARRAY_LENGTH(groups); i++)
        if (is_listed(groups[i].names, name))
            return groups[i].traits;
    return 0;
}

void syscall_fill_traits(uint16_t traits[SYSCALL_LIMIT])
{
    for (size_t number = 0; number < SYSCALL_LIMIT; number++)
        traits[number] = syscall_traits(number);
}
