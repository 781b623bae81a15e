// SPDX-License-Identifier: BSD-2-Clause
/* Searches /proc/locks, /proc/PID/fdinfo and process memory for the holders of locks and pipes. */
#include "collect/proc/lock_holders.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/text.h"
#include "collect/proc/procfs.h"

#define MUTEX_OWNER_OFFSET 8 /* of __owner, in glibc's pthread_mutex_t */
#define SEARCH_TIMEOUT_NS (200 * MILLISECOND)

struct file_lock {
    uint64_t number; /* in /proc/locks, a lock and its waiters have the same number */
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

/*
 * /proc/locks lists each lock and then its waiters. The kernel omits both if it cannot name the
 * process that acquired the lock.
 */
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

uint32_t acquirer_of_file_lock(uint32_t waiter_pid, uint32_t inode)
{
    struct file_lock held = {0};

    return find_awaited_lock(waiter_pid, inode, &held) && held.pid > 0 ? (uint32_t)held.pid : 0;
}

static bool has_lock(uint32_t pid, const struct file_lock *wanted)
{
    AUTO_FCLOSE FILE *info =
        process_open_stream((struct process_file){.kind = PROC_ALL_FD_INFO, .pid = pid});
    struct file_lock lock;

    for (char line[256]; info && fgets(line, sizeof(line), info);)
        if (starts_with(line, "lock:") && parse_lock(line + strlen("lock:"), &lock) &&
            lock.inode == wanted->inode && (!*wanted->file || !strcmp(lock.file, wanted->file)))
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
    uint32_t acquirer = held.pid > 0 ? (uint32_t)held.pid : 0;
    bool is_acquirer_alive =
        acquirer && process_read_status(acquirer, &status) && !status.has_ended;

    if (is_acquirer_alive && has_lock(acquirer, &held))
        return acquirer;
    /*
     * A lock belongs to an open file description, so a child may have inherited it. Search the
     * newest processes first, since they are the most likely holders.
     */
    list_processes(&pids);
    for (size_t i = pids.ids.count; i-- && monotonic_ns() < deadline_ns;)
        if (has_lock(pids.ids.items[i], &held))
            return pids.ids.items[i];
    return is_acquirer_alive ? acquirer : 0;
}

struct open_file {
    uint64_t mount;
    uint64_t inode;
    bool is_readable;
};

/*
 * Parses the next fdinfo entry, and returns false at the end of `info`. stat is avoided because it
 * would block on a hung file system.
 */
static bool read_open_file(FILE *info, struct open_file *file)
{
    for (char line[256]; info && fgets(line, sizeof(line), info);) {
        if (starts_with(line, "flags:")) {
            uint64_t bits = strtoull(line + strlen("flags:"), NULL, 8);

            file->is_readable = (bits & O_ACCMODE) != O_WRONLY && !(bits & O_PATH);
        } else if (starts_with(line, "mnt_id:")) {
            file->mount = strtoull(line + strlen("mnt_id:"), NULL, 10);
        } else if (starts_with(line, "ino:")) { /* the last of the three fields */
            file->inode = strtoull(line + strlen("ino:"), NULL, 10);
            return true;
        }
    }
    return false;
}

static bool has_read_end(uint32_t pid, const struct open_file *pipe)
{
    AUTO_FCLOSE FILE *info =
        process_open_stream((struct process_file){.kind = PROC_ALL_FD_INFO, .pid = pid});
    struct open_file file = {0};

    while (read_open_file(info, &file))
        if (file.is_readable && file.inode == pipe->inode && file.mount == pipe->mount)
            return true;
    return false;
}

uint32_t reader_of_pipe(uint32_t writer_pid, uint32_t fd)
{
    uint64_t deadline_ns = monotonic_ns() + SEARCH_TIMEOUT_NS;
    AUTO_FCLOSE FILE *info = process_open_stream(
        (struct process_file){.kind = PROC_FD_INFO, .pid = writer_pid, .number = fd});
    AUTO_IDS struct id_list pids = {0};
    struct process_status writer;
    struct open_file pipe = {0};

    if (!read_open_file(info, &pipe) || !process_read_status(writer_pid, &writer))
        return 0;
    /* Prefer the parent: forked workers all inherit the read end, but the parent is the reader. */
    if (has_read_end(writer.parent_pid, &pipe))
        return writer.parent_pid;
    uint32_t fallback = has_read_end(writer_pid, &pipe) ? writer_pid : 0;

    list_processes(&pids);
    for (size_t i = pids.ids.count; i-- && monotonic_ns() < deadline_ns;)
        if (pids.ids.items[i] != writer_pid && has_read_end(pids.ids.items[i], &pipe))
            return pids.ids.items[i];
    return fallback;
}

/*
 * glibc's internal locks have no owner field, so the value at that offset is believed only if it is
 * the id of one of the process's threads.
 */
uint32_t holder_of_mutex(uint32_t pid, uint64_t address)
{
    AUTO_CLOSE int memory_fd = process_open_memory(pid);
    uint32_t owner;

    if (!read_all_at(memory_fd, address + MUTEX_OWNER_OFFSET, sizeof(owner), &owner))
        return 0;
    return thread_with_inner_id(pid, owner);
}
