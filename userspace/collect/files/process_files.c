// SPDX-License-Identifier: BSD-2-Clause
/* Opens or copies each kind of file in /proc/PID. */
#include "collect/files/process_files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/statfs.h>

#include "base/clock.h"
#include "base/files.h"
#include "formats/agent_ring.h"

#define COPY_TIMEOUT_NS (200 * MILLISECOND) /* for fdinfo, which may have a million files */
#define RING_LINK(name) "/memfd:" name " (deleted)"

static const char *const plain_names[] = {
    [PROC_STAT] = "stat",
    [PROC_STATUS] = "status",
    [PROC_CMDLINE] = "cmdline",
    [PROC_CGROUP] = "cgroup",
    [PROC_TIME_OFFSETS] = "timens_offsets",
    [PROC_NET_DEVICES] = "net/dev",
    [PROC_MAPS] = "maps",
    [PROC_ENVIRON] = "environ",
    [PROC_MEMORY] = "mem",
    [PROC_THREADS] = "task",
};

int process_directory_open(uint32_t pid)
{
    AUTO_FREE char *path = format_string("/proc/%u", pid);

    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int process_mapping_open_at(int directory_fd, uint64_t start, uint64_t end)
{
    AUTO_FREE char *name = format_string("map_files/%" PRIx64 "-%" PRIx64, start, end);

    return openat(directory_fd, name, O_PATH | O_CLOEXEC);
}

int reopen(int handle, int flags)
{
    AUTO_FREE char *path = format_string("/proc/self/fd/%d", handle);

    return open(path, flags | O_CLOEXEC | O_NONBLOCK);
}

static bool is_ring(int handle)
{
    AUTO_FREE char *path = format_string("/proc/self/fd/%d", handle);
    char link[64] = "";
    struct statfs filesystem;
    struct stat status;

    if (readlink(path, link, sizeof(link) - 1) < 0)
        return false;
    if (strcmp(link, RING_LINK(DORMANT_RING_NAME)) != 0 &&
        strcmp(link, RING_LINK(MONITOR_RING_NAME)) != 0 &&
        strcmp(link, RING_LINK(DETAILED_RING_NAME)) != 0)
        return false;
    return fstatfs(handle, &filesystem) == 0 && filesystem.f_type == TMPFS_MAGIC &&
           fstat(handle, &status) == 0 && S_ISREG(status.st_mode) && !status.st_nlink;
}

/* The job may have mapped another file at that address, so check before opening it for writing. */
static int open_ring(int directory_fd, const struct process_file *file)
{
    AUTO_CLOSE int handle = process_mapping_open_at(directory_fd, file->number, file->end);

    if (handle < 0)
        return -1;
    if (is_ring(handle))
        return reopen(handle, O_RDWR);
    errno = ENOENT;
    return -1;
}

static bool append_file(int copy_fd, int directory_fd, const char *name)
{
    AUTO_CLOSE int fd = openat(directory_fd, name, O_RDONLY | O_CLOEXEC);
    char text[4096];
    ssize_t size = fd < 0 ? -1 : read(fd, text, sizeof(text));

    if (size < 0)
        return false;
    /* Copy only whole lines, since another file may be appended. */
    const char *last = memrchr(text, '\n', (size_t)size);

    return write_all(copy_fd, text, last ? (size_t)(last + 1 - text) : 0) == 0;
}

static bool append_all_fd_info(int copy_fd, int directory_fd)
{
    uint64_t deadline_ns = monotonic_ns() + COPY_TIMEOUT_NS;
    int list_fd = openat(directory_fd, "fdinfo", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSEDIR DIR *list = list_fd < 0 ? NULL : fdopendir(list_fd);

    for (struct dirent *entry; list && monotonic_ns() < deadline_ns && (entry = readdir(list));)
        if (entry->d_name[0] != '.')
            append_file(copy_fd, list_fd, entry->d_name);
    return list != NULL;
}

static bool append_contents(int copy_fd, int directory_fd, const struct process_file *file)
{
    char text[PATH_MAX];

    if (file->kind == PROC_ALL_FD_INFO)
        return append_all_fd_info(copy_fd, directory_fd);
    if (file->kind == PROC_ROOT_LINK) {
        ssize_t size = readlinkat(directory_fd, "root", text, sizeof(text));

        return size >= 0 && write_all(copy_fd, text, (size_t)size) == 0;
    }
    if (file->kind == PROC_FD_INFO)
        snprintf(text, sizeof(text), "fdinfo/%" PRIu64, file->number);
    else
        snprintf(text, sizeof(text), "task/%" PRIu64 "/syscall", file->number);
    return append_file(copy_fd, directory_fd, text);
}

int process_file_open_at(int directory_fd, const struct process_file *file)
{
    if (file->kind < ARRAY_LENGTH(plain_names))
        return openat(directory_fd, plain_names[file->kind], O_RDONLY | O_CLOEXEC);
    if (file->kind == PROC_THREAD_STATUS) {
        AUTO_FREE char *name = format_string("task/%" PRIu64 "/status", file->number);

        return openat(directory_fd, name, O_RDONLY | O_CLOEXEC);
    }
    if (file->kind == PROC_DORMANT_RING)
        return open_ring(directory_fd, file);
    if (file->kind >= PROC_FILE_KINDS) {
        errno = EINVAL;
        return -1;
    }
    AUTO_CLOSE int copy_fd = memfd_create("proc", MFD_CLOEXEC);

    if (copy_fd < 0 || !append_contents(copy_fd, directory_fd, file) ||
        lseek(copy_fd, 0, SEEK_SET) < 0)
        return -1;
    return take_fd(&copy_fd);
}
