// SPDX-License-Identifier: BSD-2-Clause
/* The table of syscall traits. */
#include "base/os/syscalls.h"

#include "base/memory.h"
#include "base/text.h"

/*
 * Each syscall is in exactly one row. Rows list names, because syscall numbers differ between
 * architectures. Every name has a space on both sides. For a syscall with two paths, the first is
 * reported. The exceptions are symlink and symlinkat, whose first path is only the text to store in
 * the link.
 */
static const struct {
    uint32_t traits;
    const char *names;
} rows[] = {
    {SYSCALL_TAKES_FD | SYSCALL_MAY_FETCH_INPUT | SYSCALL_READS_STREAM, " read readv "},
    {SYSCALL_TAKES_FD | SYSCALL_MAY_FETCH_INPUT, " pread64 preadv preadv2 "},
    {SYSCALL_TAKES_FD | SYSCALL_RECEIVES | SYSCALL_READS_STREAM, " recvfrom recvmsg "},
    {SYSCALL_TAKES_FD | SYSCALL_RECEIVES, " recvmmsg "},
    {SYSCALL_TAKES_FD | SYSCALL_CHANGES_FILES | SYSCALL_WRITES_DATA,
     " write writev pwrite64 pwritev pwritev2 "},
    {SYSCALL_TAKES_FD,
     " sendto sendmsg sendmmsg splice tee connect accept accept4 fadvise64 fstat ioctl"
     " fremovexattr getdents lseek "},
    {SYSCALL_TAKES_FD | SYSCALL_CHANGES_FILES,
     " sendfile copy_file_range fsync fdatasync sync_file_range syncfs ftruncate fallocate"
     " fchmod fchown fsetxattr "},
    {SYSCALL_TAKES_FD | SYSCALL_LOCKS, " flock fcntl "},
    {SYSCALL_TAKES_FD | SYSCALL_READS_FILES, " readahead getdents64 fstatfs fgetxattr flistxattr "},
    {SYSCALL_TAKES_FD | SYSCALL_MULTIPLEXES, " epoll_wait epoll_pwait epoll_pwait2 "},
    {SYSCALL_TAKES_FD | SYSCALL_READS_FILES | SYSCALL_WAITS_FOR_ASYNC_IO, " io_uring_enter "},
    {SYSCALL_POLLS | SYSCALL_MAY_FETCH_INPUT | SYSCALL_MULTIPLEXES, " poll ppoll "},
    {SYSCALL_PATH_1 | SYSCALL_RETURNS_FD | SYSCALL_READS_FILES, " open "},
    {SYSCALL_PATH_1 | SYSCALL_RETURNS_FD | SYSCALL_CHANGES_FILES, " creat "},
    {SYSCALL_PATH_2 | SYSCALL_TAKES_DIRECTORY | SYSCALL_RETURNS_FD | SYSCALL_READS_FILES,
     " openat openat2 "},
    {SYSCALL_PATH_1 | SYSCALL_READS_FILES,
     " stat lstat statfs access readlink getxattr lgetxattr listxattr llistxattr "},
    {SYSCALL_PATH_1 | SYSCALL_CHANGES_FILES,
     " mkdir rmdir unlink rename link chmod chown truncate setxattr lsetxattr "},
    {SYSCALL_PATH_1, " mknod lchown utime utimes removexattr lremovexattr "},
    {SYSCALL_PATH_2 | SYSCALL_TAKES_DIRECTORY | SYSCALL_READS_FILES,
     " newfstatat statx faccessat faccessat2 readlinkat "},
    {SYSCALL_PATH_2 | SYSCALL_TAKES_DIRECTORY | SYSCALL_CHANGES_FILES,
     " mkdirat unlinkat renameat renameat2 linkat fchmodat fchownat utimensat "},
    {SYSCALL_PATH_2 | SYSCALL_TAKES_DIRECTORY,
     " mknodat fchmodat2 futimesat getxattrat setxattrat listxattrat removexattrat "},
    {SYSCALL_PATH_2 | SYSCALL_CHANGES_FILES, " symlink "},
    {SYSCALL_PATH_3 | SYSCALL_TAKES_DIRECTORY | SYSCALL_CHANGES_FILES, " symlinkat "},
    {SYSCALL_CLOSES, " close "},
    {SYSCALL_IS_FUTEX, " futex "},
    {SYSCALL_CHANGES_FILES, " sync msync "},
    {SYSCALL_READS_FILES, " chdir io_submit "},
    {SYSCALL_READS_FILES | SYSCALL_WAITS_FOR_ASYNC_IO, " io_getevents io_pgetevents "},
    {SYSCALL_MULTIPLEXES, " select pselect6 "},
    {SYSCALL_SLEEPS, " nanosleep clock_nanosleep "},
    {SYSCALL_LOCKS, " semop semtimedop "},
    {SYSCALL_MAPS_MEMORY, " mmap munmap mremap madvise brk mprotect "},
};

uint32_t syscall_traits_by_name(const char *name)
{
    for (size_t i = 0; i < ARRAY_LENGTH(rows); i++)
        if (is_listed(rows[i].names, name))
            return rows[i].traits;
    return 0;
}

bool syscall_has(const char *name, enum syscall_trait trait)
{
    for (size_t i = 0; i < ARRAY_LENGTH(rows); i++)
        if ((rows[i].traits & trait) && is_listed(rows[i].names, name))
            return true;
    return false;
}
