// SPDX-License-Identifier: BSD-2-Clause
/* Searches for a debug file by build id, and then by .gnu_debuglink. */
#include "symbols/debug_file.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/syscall.h>
#include <zlib.h>

#include "base/files.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"
#define MAX_CHECKSUMMED_BYTES (256 << 20)

struct search {
    debug_file_opener *open;
    void *context;
    const char *build_id;
    uint32_t checksum;
};

/*
 * Stays below `root_fd` by following no symbolic link and no "..". The path of a mapped file has
 * neither.
 */
static int open_without_links(int root_fd, const char *path)
{
    AUTO_FREE char *names = copy_string(path);
    AUTO_CLOSE int fd = fcntl(root_fd, F_DUPFD_CLOEXEC, 0);

    for (char *rest = names, *name; fd >= 0 && (name = strsep(&rest, "/"));) {
        if (!*name)
            continue;
        AUTO_CLOSE int parent_fd = take_fd(&fd);

        errno = ENOENT;
        if (strcmp(name, "..") != 0)
            fd = openat(parent_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    }
    return take_fd(&fd);
}

static int open_in_root(int root_fd, const char *path)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    int fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));

    /* Linux before 5.6 and gVisor lack the call, and older seccomp filters refuse it. */
    if (fd < 0 && (errno == ENOSYS || errno == EPERM))
        return open_without_links(root_fd, path);
    return fd;
}

int open_regular_file(int root_fd, const char *path)
{
    AUTO_CLOSE int path_fd =
        root_fd == AT_FDCWD ? open(path, O_PATH | O_CLOEXEC) : open_in_root(root_fd, path);
    struct stat status;

    if (path_fd < 0 || fstat(path_fd, &status) < 0)
        return -1;
    if (!S_ISREG(status.st_mode)) {
        errno = ENOEXEC;
        return -1;
    }
    /* Reopen through /proc, so that the file cannot be swapped after the check. */
    AUTO_FREE char *proc_path = format_string("/proc/self/fd/%d", path_fd);
    return open(proc_path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static bool has_checksum(int fd, uint32_t wanted)
{
    uint8_t block[1 << 16];
    uLong checksum = 0;
    ssize_t size;

    for (off_t done = 0;
         done < MAX_CHECKSUMMED_BYTES && (size = pread(fd, block, sizeof(block), done)) > 0;
         done += size)
        checksum = crc32(checksum, block, (uInt)size);
    return checksum == wanted;
}

static PRINTF_LIKE(2, 3) struct elf_file *try_path(struct search wanted, const char *format, ...)
{
    AUTO_ELF struct elf_file *file = NULL;
    struct symbol_table table;
    va_list arguments;

    va_start(arguments, format);
    AUTO_FREE char *path = format_string_v(format, arguments);
    va_end(arguments);
    int fd = wanted.open(wanted.context, path);
    if (fd < 0)
        return NULL;
    AUTO_ERROR struct error *error = elf_file_open(fd, &file);
    if (error || !elf_symbol_table(file, SHT_SYMTAB, &table))
        return NULL;

    AUTO_FREE char *build_id = elf_build_id(file);
    bool is_same = wanted.build_id ? build_id && strcmp(build_id, wanted.build_id) == 0
                                   : has_checksum(file->fd, wanted.checksum);
    return is_same ? take(file) : NULL;
}

struct elf_file *debug_file_find(const struct elf_file *file, const char *path,
                                 debug_file_opener *open_file, void *context)
{
    AUTO_FREE char *build_id = elf_build_id(file);
    struct search wanted = {.open = open_file, .context = context, .build_id = build_id};
    const char *link = dwelf_elf_gnu_debuglink(file->elf, &wanted.checksum);
    const char *slash = strrchr(path, '/');
    int directory_length = slash ? (int)(slash - path) : 0;
    struct elf_file *found = NULL;

    if (build_id)
        found =
            try_path(wanted, DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug", build_id, build_id + 2);
    if (found || !link || strchr(link, '/'))
        return found;
    found = try_path(wanted, "%.*s/%s", directory_length, path, link);
    if (!found)
        found = try_path(wanted, "%.*s/.debug/%s", directory_length, path, link);
    if (!found)
        found = try_path(wanted, DEBUG_DIRECTORY "%.*s/%s", directory_length, path, link);
    return found;
}
