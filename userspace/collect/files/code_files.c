// SPDX-License-Identifier: BSD-2-Clause
/* Opens a code file through its mapping or its path, and checks that it is an ELF file. */
#include "collect/files/code_files.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/statfs.h>

#include "base/files.h"
#include "collect/files/process_files.h"
#include "symbols/debug_file.h"

struct code_handles code_handles_open(int directory_fd, const struct code_location *location)
{
    struct code_handles handles = {.mapping_fd = -1, .root_fd = -1};

    if (directory_fd < 0)
        return handles;
    /*
     * map_files gives the exact file that is mapped, even if the job's root directory or links have
     * changed.
     */
    if (location->end)
        handles.mapping_fd = process_mapping_open_at(directory_fd, location->start, location->end);
    handles.root_fd = openat(directory_fd, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
    return handles;
}

void code_handles_close(struct code_handles *handles)
{
    close_indirect(&handles->mapping_fd);
    close_indirect(&handles->root_fd);
}

/*
 * Checks the inode, because the path may now lead to another file. On btrfs and overlayfs, stat
 * reports a different device than the mapping does. So the device is checked only for a path under
 * the caller's own root directory.
 */
static int open_by_path(int root_fd, const struct code_location *location)
{
    AUTO_CLOSE int fd = open_regular_file(root_fd, location->path);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    if (!location->inode || (status.st_ino == location->inode &&
                             (status.st_dev == location->device || root_fd != AT_FDCWD)))
        return take_fd(&fd);
    errno = ENOENT;
    return -1;
}

static int open_any_way(const struct code_handles *handles, const struct code_location *location)
{
    if (handles->mapping_fd >= 0) {
        AUTO_FREE char *path = format_string("/proc/self/fd/%d", handles->mapping_fd);

        return open_regular_file(AT_FDCWD, path);
    }
    if (handles->root_fd >= 0) {
        int fd = open_by_path(handles->root_fd, location);

        if (fd >= 0 || !location->inode || code_file_is_unreadable(errno))
            return fd;
    }
    return open_by_path(AT_FDCWD, location);
}

/*
 * The broker returns only files that pass this check, so it never returns a key, a password file or
 * a core dump.
 */
static bool is_code(int fd)
{
    Elf64_Ehdr header = {0};

    if (pread(fd, &header, sizeof(header), 0) < 0)
        return false;
    errno = ENOEXEC;
    return memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
           (header.e_type == ET_EXEC || header.e_type == ET_DYN);
}

int code_file_open(const struct code_handles *handles, const struct code_location *location,
                   struct code_file_status *status)
{
    AUTO_CLOSE int fd = open_any_way(handles, location);
    struct statfs filesystem = {0};

    if (fd < 0 || fstat(fd, &status->stat) < 0 || !is_code(fd))
        return -1;
    fstatfs(fd, &filesystem);
    status->filesystem = (uint64_t)filesystem.f_type;
    return take_fd(&fd);
}

bool code_file_is_unreadable(int errnum)
{
    return errnum != ENOENT && errnum != ESRCH && errnum != ENOTDIR && errnum != ENOEXEC;
}
