// SPDX-License-Identifier: BSD-2-Clause
#include "collect/lock_holders.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/text.h"
#include "collect/procfs.h"

#define MUTEX_OWNER_OFFSET 8
#define SEARCH_TIMEOUT_NS (200 * MILLISECOND)

struct file_lock {
    uint64_t number; /* shared by a lock and those that wait for it */
    bool is_waiting;
    int64_t pid; /* -1 for the lock of an open file description */
    uint32_t inode;
    char file[48]; /* MAJOR:MINOR:INODE */
};

/* "NUMBER: [->] KIND ADVISORY WRITE PID MAJOR:MINOR:INODE START END" */
static bool parse_lock(char *line, struct file_lock *lock)
{
    char *rest, *words[5] = {0};

    lock->number = strtoull(line, &line, 10);
    line += strspn(line, ": ");
    lock->is_waiting = starts_with(line, "->");
    line += strspn(line, "->");
    for (size_t i = 0; i < ARRAY_LENGTH(words); i++)
        words[i] = strtok_r(i ? NULL : line, " ", &rest);
    if (!words[4] || !strchr(words[4], ':'))
        return false;
    lock->pid = strtoll(words[3], NULL, 10);
    lock->inode = (uint32_t)strtoull(strrchr(words[4], ':') + 1, NULL, 10);
    snprintf(lock->file, sizeof(lock->file), "%s", words[4]);
    return true;
}

/* The kernel lists each lock, then its waiters. It leaves both out if it cannot name the taker. */
static bool find_awaited_lock(uint32_t waiter_pid, uint32_t inode, struct file_lock *held)
{
    AUTO_FCLOSE FILE *locks = fopen("/proc/locks", "re");
    struct file_lock lock;

    for (char line[256]; locks && fgets(line, sizeof(line), locks);) {
        if (!parse_lock(line, &lock))
            continue;
        if (!lock.is_waiting)
            *held = lock;
        else if (lock.inode == inode && (lock.pid == waiter_pid || lock.pid < 0))
            return held->number == lock.number;
    }
    return false;
}

static bool is_locked_through(uint32_t pid, const char *fd, const struct file_lock *wanted)
{
    AUTO_FREE char *path = format_string("/proc/%u/fdinfo/%s", pid, fd);
    AUTO_FCLOSE FILE *info = fopen(path, "re");
    struct file_lock lock;

    for (char line[256]; info && fgets(line, sizeof(line), info);)
        if (starts_with(line, "lock:") && parse_lock(line + strlen("lock:"), &lock) &&
            lock.inode == wanted->inode && (!*wanted->file || !strcmp(lock.file, wanted->file)))
            return true;
    return false;
}

static bool has_lock(uint32_t pid, const struct file_lock *wanted, uint64_t deadline_ns)
{
    AUTO_FREE char *path = format_string("/proc/%u/fdinfo", pid);
    AUTO_CLOSEDIR DIR *fds = opendir(path);

    for (struct dirent *fd; fds && monotonic_ns() < deadline_ns && (fd = readdir(fds));)
        if (fd->d_name[0] != '.' && is_locked_through(pid, fd->d_name, wanted))
            return true;
    return false;
}

uint32_t holder_of_file_lock(uint32_t waiter_pid, uint32_t inode)
{
    uint64_t deadline_ns = monotonic_ns() + SEARCH_TIMEOUT_NS;
    AUTO_IDS struct id_list pids = {0};
    struct file_lock held = {0};
    struct process_status status;

    if (!find_awaited_lock(waiter_pid, inode, &held))
        held = (struct file_lock){.inode = inode};
    uint32_t taker = held.pid > 0 ? (uint32_t)held.pid : 0;
    bool is_taker_alive = taker && process_read_status(taker, &status) && !status.has_ended;

    if (is_taker_alive && has_lock(taker, &held, deadline_ns))
        return taker;
    /* A lock goes with its open file, to whoever inherited that. The newest are the likeliest. */
    list_processes(&pids);
    for (size_t i = pids.ids.count; i-- && monotonic_ns() < deadline_ns;)
        if (has_lock(pids.ids.items[i], &held, deadline_ns))
            return pids.ids.items[i];
    return is_taker_alive ? taker : 0;
}

struct open_file {
    uint64_t mount;
    uint64_t inode;
    bool is_readable;
};

/* Not by stat, which would wait for any file system that has hung. */
static bool read_open_file(uint32_t pid, const char *fd, struct open_file *file)
{
    AUTO_FREE char *path = format_string("/proc/%u/fdinfo/%s", pid, fd);
    AUTO_CLOSE int info_fd = open(path, O_RDONLY | O_CLOEXEC);
    char text[256] = "";

    if (info_fd < 0 || read(info_fd, text, sizeof(text) - 1) <= 0)
        return false;
    const char *flags = strstr(text, "\nflags:"), *mount = strstr(text, "\nmnt_id:");
    const char *inode = strstr(text, "\nino:");

    if (!flags || !mount || !inode)
        return false;
    uint64_t bits = strtoull(flags + strlen("\nflags:"), NULL, 8);

    *file = (struct open_file){
        .mount = strtoull(mount + strlen("\nmnt_id:"), NULL, 10),
        .inode = strtoull(inode + strlen("\nino:"), NULL, 10),
        .is_readable = (bits & O_ACCMODE) != O_WRONLY && !(bits & O_PATH),
    };
    return true;
}

static bool has_read_end(uint32_t pid, const struct open_file *pipe, uint64_t deadline_ns)
{
    AUTO_FREE char *path = format_string("/proc/%u/fdinfo", pid);
    AUTO_CLOSEDIR DIR *fds = opendir(path);
    struct open_file file;

    for (struct dirent *fd; fds && monotonic_ns() < deadline_ns && (fd = readdir(fds));)
        if (fd->d_name[0] != '.' && read_open_file(pid, fd->d_name, &file) && file.is_readable &&
            file.inode == pipe->inode && file.mount == pipe->mount)
            return true;
    return false;
}

uint32_t reader_of_pipe(uint32_t writer_pid, uint32_t fd)
{
    uint64_t deadline_ns = monotonic_ns() + SEARCH_TIMEOUT_NS;
    AUTO_FREE char *fd_name = format_string("%u", fd);
    AUTO_IDS struct id_list pids = {0};
    struct process_status writer;
    struct open_file pipe;

    if (!read_open_file(writer_pid, fd_name, &pipe) || !process_read_status(writer_pid, &writer))
        return 0;
    /* Forked workers all inherit the read end, but it is their parent that reads. */
    if (has_read_end(writer.parent_pid, &pipe, deadline_ns))
        return writer.parent_pid;
    uint32_t fallback = has_read_end(writer_pid, &pipe, deadline_ns) ? writer_pid : 0;

    list_processes(&pids);
    for (size_t i = pids.ids.count; i-- && monotonic_ns() < deadline_ns;)
        if (pids.ids.items[i] != writer_pid && has_read_end(pids.ids.items[i], &pipe, deadline_ns))
            return pids.ids.items[i];
    return fallback;
}

/* glibc's own locks have no such field, so what is there counts only if it is one of its threads.
 */
uint32_t holder_of_mutex(uint32_t pid, uint64_t address)
{
    AUTO_CLOSE int memory_fd = process_open_memory(pid);
    uint32_t owner;

    return read_all_at(memory_fd, address + MUTEX_OWNER_OFFSET, sizeof(owner), &owner)
               ? thread_with_inner_id(pid, owner)
               : 0;
}
