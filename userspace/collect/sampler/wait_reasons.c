// SPDX-License-Identifier: BSD-2-Clause
/* Names a wait's resource from /proc/PID/fd and the process's memory, as bpf/resource.h does. */
#include "collect/sampler/wait_reasons.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/futex.h>
#include <poll.h>

#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "collect/probes/syscall_table.h"

#define MAX_POLLED_FDS 16
#define MAX_LISTED_FDS 4096
#define MUTEX_CONTENDED 2 /* these three are as in bpf/futex.h */
#define SEMAPHORE_SHARED 128
#define SEMAPHORE_MAX_WAITERS 4096

struct blocked_call parse_blocked_call(const char *text)
{
    struct blocked_call call = {0};
    char *at;

    if (starts_with(text, "running"))
        return (struct blocked_call){.state = SYSCALL_RUNNING};
    int64_t number = strtoll(text, &at, 10);

    if (at == text)
        return call;
    call.state = number < 0 ? SYSCALL_OUTSIDE : SYSCALL_BLOCKED;
    call.number = (uint64_t)number;
    for (size_t i = 0; number >= 0 && i < ARRAY_LENGTH(call.arguments); i++)
        call.arguments[i] = strtoull(at, &at, 16);
    call.stack_pointer = strtoull(at, &at, 16);
    call.program_counter = strtoull(at, &at, 16);
    return call;
}

/* The state of the work on one wait. */
struct inspection {
    struct sampled_thread *thread;
    struct sampled_process *process;
    struct sampled_wait *wait;
    const uint64_t *arguments;
    struct socket_peers *peers;
};

/* Reads a link below /proc/PID. Returns false if it has gone. */
static bool read_link(const struct sampled_process *process, const char *name, char link[PATH_MAX])
{
    ssize_t length = readlinkat(process->directory_fd, name, link, PATH_MAX - 1);

    link[length > 0 ? length : 0] = '\0';
    if (ends_with(link, " (deleted)"))
        *strrchr(link, ' ') = '\0';
    return length > 0;
}

/* Returns the inode in "pipe:[N]" or "socket:[N]". Returns 0 for any other link. */
static uint64_t channel_inode(const char *link)
{
    bool is_channel =
        starts_with(link, RESOURCE_PREFIX_PIPE) || starts_with(link, RESOURCE_PREFIX_SOCKET);

    return is_channel ? strtoull(strchr(link, '[') + 1, NULL, 10) : 0;
}

/* AT_STATX_DONT_SYNC uses what the kernel has cached, so a hung file system cannot block this. */
static bool read_file_type(const struct sampled_process *process, const char *name,
                           struct statx *file)
{
    return statx(process->directory_fd, name, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, file) ==
           0;
}

static void add_channel(struct sampled_wait *wait, uint64_t inode)
{
    wait->ender = ENDED_BY_CHANNEL;
    if (inode && wait->channel_count < WAIT_CHANNELS)
        wait->channels[wait->channel_count++] = inode;
}

static void inspect_socket(struct inspection *inspection, uint32_t fd, const char *link)
{
    struct sampled_thread *thread = inspection->thread;
    struct sampled_wait *wait = inspection->wait;
    struct socket_end *socket =
        socket_peers_find(inspection->peers, inspection->process->key, fd, channel_inode(link));

    if (socket->kind == SOCKET_CHANNEL) {
        wait->is_on_unix_socket = !wait->has_several_fds;
        add_channel(wait, socket->peer_inode);
    } else if (socket->kind == SOCKET_SERVER) {
        wait->has_peer = true;
        free(wait->resource);
        wait->resource = format_string(RESOURCE_PREFIX_SOCKET "%s]", socket->name);
    } else if (socket->kind != SOCKET_NO_PEER) {
        /* Like a stack, the latest peer that was looked up stands for the waits near it. */
        if (socket->kind == SOCKET_NETWORK)
            replace_string(&thread->last_peer, socket->name);
        wait->has_peer = true;
        wait->continues_download = !socket_has_sent(socket);
        replace_string(&wait->resource, thread->last_peer ?: link);
    } else if (!wait->has_several_fds) {
        wait->resource = copy_string(link);
    }
}

static void inspect_descriptor(struct inspection *inspection, uint32_t fd)
{
    struct sampled_wait *wait = inspection->wait;
    char name[32], link[PATH_MAX];
    struct statx file = {0};

    snprintf(name, sizeof(name), "fd/%u", fd);
    if (!read_link(inspection->process, name, link))
        return;
    if (starts_with(link, RESOURCE_PREFIX_SOCKET)) {
        inspect_socket(inspection, fd, link);
        return;
    }
    if (channel_inode(link)) {
        add_channel(wait, channel_inode(link));
    } else if (!read_file_type(inspection->process, name, &file) || *link != '/') {
        wait->is_on_stream = true;
        if (wait->ender == ENDED_OUTSIDE && strstr(link, "[eventfd]"))
            wait->ender = ENDED_BY_SIBLING;
    } else {
        wait->inode = file.stx_ino;
        wait->is_on_stream =
            !S_ISREG(file.stx_mode) && !S_ISDIR(file.stx_mode) && !S_ISBLK(file.stx_mode);
        if (S_ISFIFO(file.stx_mode))
            add_channel(wait, 0);
    }
    if (!wait->has_several_fds)
        wait->resource =
            copy_string(starts_with(link, "anon_inode:") ? strchr(link, ':') + 1 : link);
}

static bool read_memory(const struct inspection *inspection, uint64_t address, size_t size,
                        void *out)
{
    return read_all_at(inspection->process->memory_fd, address, size, out);
}

/* The wait began at some time since the previous reading. The earliest one is assumed. */
static void set_timeout(struct inspection *inspection, uint64_t timeout_ns)
{
    inspection->wait->deadline_ns = inspection->thread->before_ns + timeout_ns;
}

static void set_timeout_ms(struct inspection *inspection, uint64_t timeout_ms)
{
    if ((int)timeout_ms >= 0)
        set_timeout(inspection, (uint32_t)timeout_ms * MILLISECOND);
}

/* `clock` is -1 if the timespec is a length of time, and not a moment. */
static void read_timespec(struct inspection *inspection, uint64_t address, clockid_t clock)
{
    struct timespec time;

    if (!address || !read_memory(inspection, address, sizeof(time), &time) ||
        (uint64_t)time.tv_sec > UINT32_MAX)
        return;
    uint64_t time_ns = (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;

    if (clock < 0)
        set_timeout(inspection, time_ns);
    else if (clock == CLOCK_REALTIME)
        inspection->wait->deadline_ns = time_ns - (clock_ns(CLOCK_REALTIME) - monotonic_ns());
    else
        inspection->wait->deadline_ns = time_ns;
}

static void inspect_poll(struct inspection *inspection)
{
    const uint64_t *arguments = inspection->arguments;
    size_t count = min_u64(arguments[1], MAX_POLLED_FDS);
    struct pollfd fds[MAX_POLLED_FDS];

    inspection->wait->has_several_fds = count > 1;
    if (!read_memory(inspection, arguments[0], count * sizeof(*fds), fds))
        add_channel(inspection->wait, 0);
    else
        for (size_t i = 0; i < count; i++)
            inspect_descriptor(inspection, (uint32_t)fds[i].fd);
    if (strcmp(inspection->wait->syscall, "poll") == 0)
        set_timeout_ms(inspection, arguments[2]);
    else
        read_timespec(inspection, arguments[2], -1);
}

static void inspect_select(struct inspection *inspection)
{
    size_t limit = min_u64(inspection->arguments[0], FD_SETSIZE), count = 0;
    uint8_t readable[FD_SETSIZE / 8] = {0};

    inspection->wait->has_several_fds = true;
    read_memory(inspection, inspection->arguments[1], (limit + 7) / 8, readable);
    for (uint32_t fd = 0; fd < limit && count < MAX_POLLED_FDS; fd++) {
        if (readable[fd / 8] >> fd % 8 & 1) {
            inspect_descriptor(inspection, fd);
            count++;
        }
    }
    if (strcmp(inspection->wait->syscall, "pselect6") == 0)
        read_timespec(inspection, inspection->arguments[4], -1);
}

/* An epoll descriptor's fdinfo has a line "tfd: FD ..." for each descriptor that it watches. */
static void inspect_epoll(struct inspection *inspection)
{
    char name[32], text[2048];

    snprintf(name, sizeof(name), "fdinfo/%u", (uint32_t)inspection->arguments[0]);
    AUTO_CLOSE int fd = openat(inspection->process->directory_fd, name, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, text, sizeof(text) - 1);

    text[length > 0 ? length : 0] = '\0';
    inspection->wait->has_several_fds = true;
    for (char *at = text; (at = strstr(at, "tfd:"));)
        inspect_descriptor(inspection, (uint32_t)strtoul(at + strlen("tfd:"), &at, 10));
    if (strcmp(inspection->wait->syscall, "epoll_pwait2") == 0)
        read_timespec(inspection, inspection->arguments[3], -1);
    else
        set_timeout_ms(inspection, inspection->arguments[3]);
}

static bool is_semaphore(const struct inspection *inspection, uint64_t address)
{
    struct {
        uint32_t value, waiters, sharing;
    } semaphore;

    return address % 8 == 0 && read_memory(inspection, address, sizeof(semaphore), &semaphore) &&
           semaphore.waiters - 1 < SEMAPHORE_MAX_WAITERS &&
           !(semaphore.sharing & ~SEMAPHORE_SHARED);
}

static void inspect_futex(struct inspection *inspection)
{
    const struct python_reader *reader = sampled_process_python(inspection->process);
    const struct python_process *python = reader ? python_reader_process(reader) : NULL;
    struct sampled_wait *wait = inspection->wait;
    uint64_t address = inspection->arguments[0];
    uint32_t operation = (uint32_t)inspection->arguments[1], command = operation & FUTEX_CMD_MASK;
    uint32_t expected = (uint32_t)inspection->arguments[2];

    if (python && address - python->runtime < python->runtime_bytes) {
        wait->resource = copy_string(RESOURCE_NAME_GIL);
        wait->ender = ENDED_BY_HOLDER;
        return;
    }
    wait->ender = operation & FUTEX_PRIVATE_FLAG ? ENDED_BY_SIBLING : ENDED_BY_ANY_THREAD;
    if (command == FUTEX_LOCK_PI || (command == FUTEX_WAIT && expected == MUTEX_CONTENDED))
        wait->resource = format_string(RESOURCE_PREFIX_MUTEX "0x%" PRIx64 "]", address);
    else if (command == FUTEX_WAIT_BITSET && !expected && is_semaphore(inspection, address))
        wait->resource = format_string(RESOURCE_PREFIX_SEMAPHORE "0x%" PRIx64 "]", address);
    else /* pthread_join's futex is not private, but only a thread of the process ends it */
        wait->ender = ENDED_BY_SIBLING;
    if (command == FUTEX_WAIT)
        read_timespec(inspection, inspection->arguments[3], -1);
    else if (command == FUTEX_WAIT_BITSET)
        read_timespec(inspection, inspection->arguments[3],
                      operation & FUTEX_CLOCK_REALTIME ? CLOCK_REALTIME : CLOCK_MONOTONIC);
}

static void inspect_path(struct inspection *inspection, uint16_t traits)
{
    char path[PROBE_PATH_ARGUMENT_BYTES] = "", name[32] = "cwd", directory[PATH_MAX];
    size_t index = 0;

    if (traits & SYSCALL_PATH_2)
        index = 1;
    else if (traits & SYSCALL_PATH_3)
        index = 2;
    int directory_fd =
        traits & SYSCALL_TAKES_DIRECTORY ? (int)inspection->arguments[index - 1] : AT_FDCWD;

    if (pread(inspection->process->memory_fd, path, sizeof(path) - 1,
              (off_t)inspection->arguments[index]) <= 0)
        return;
    if (directory_fd != AT_FDCWD)
        snprintf(name, sizeof(name), "fd/%d", directory_fd);
    const char *relative = starts_with(path, "./") ? path + strlen("./") : path;

    if (*path == '/' || !read_link(inspection->process, name, directory))
        inspection->wait->resource = copy_string(path);
    else if (!*relative)
        inspection->wait->resource = copy_string(directory);
    else
        inspection->wait->resource =
            format_string("%s/%s", directory[1] ? directory : "", relative);
}

static void inspect_syscall(struct inspection *inspection, uint64_t number)
{
    struct sampled_wait *wait = inspection->wait;
    const uint64_t *arguments = inspection->arguments;
    uint16_t traits = syscall_traits(number);

    wait->syscall = syscall_name((uint32_t)min_u64(number, SYSCALL_OTHER)) ?: "other";
    if (traits & SYSCALL_IS_FUTEX)
        inspect_futex(inspection);
    else if (traits & SYSCALL_POLLS)
        inspect_poll(inspection);
    else if (starts_with(wait->syscall, "epoll_"))
        inspect_epoll(inspection);
    else if (traits & SYSCALL_TAKES_FD)
        inspect_descriptor(inspection, (uint32_t)arguments[0]);
    else if (traits & SYSCALL_TAKES_PATH)
        inspect_path(inspection, traits);
    else if (is_listed(" select pselect6 ", wait->syscall))
        inspect_select(inspection);
    else if (is_listed(" wait4 waitid vfork clone clone3 ", wait->syscall))
        wait->ender = ENDED_BY_CHILD;
    else if (is_listed(" clock_nanosleep ", wait->syscall))
        read_timespec(inspection, arguments[2],
                      arguments[1] & TIMER_ABSTIME ? (clockid_t)arguments[0] : -1);
    if (is_listed(" flock fcntl ", wait->syscall))
        wait->ender = ENDED_BY_HOLDER;
}

/* A thread that is blocked outside a syscall is stopped, or in a page fault. */
static void inspect_fault(struct sampled_thread *thread)
{
    const struct task_stat *stat = sampled_thread_stat(thread);

    if (!stat || stat->state != 'D') {
        thread->wait.syscall = SYSCALL_NAME_UNKNOWN;
        thread->wait.is_stopped = stat && (stat->state == 'T' || stat->state == 't');
        return;
    }
    /* A major fault is counted only when it ends, so the thread's earlier faults must decide. */
    thread->wait.is_io = stat->major_faults != thread->kernel.major_faults;
    thread->kernel.major_faults = stat->major_faults;
}

void describe_sampled_wait(struct sampled_thread *thread, const struct blocked_call *call,
                           struct socket_peers *peers)
{
    struct sampled_wait *wait = &thread->wait;

    wait->seen_ns = thread->read_ns;
    wait->first_argument = call->arguments[0];
    wait->stack_pointer = call->stack_pointer;
    wait->program_counter = call->program_counter;
    if (call->state == SYSCALL_BLOCKED) {
        inspect_syscall(&(struct inspection){.thread = thread,
                                             .process = thread->process,
                                             .wait = wait,
                                             .arguments = call->arguments,
                                             .peers = peers},
                        call->number);
    } else if (call->state == SYSCALL_OUTSIDE) {
        inspect_fault(thread);
    } else {
        wait->syscall = SYSCALL_NAME_UNKNOWN;
        wait->ender = ENDED_BY_ANY_THREAD; /* its Python stack may narrow this down */
    }
}

static DIR *open_descriptors(const struct sampled_process *process)
{
    int fd = openat(process->directory_fd, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return fd < 0 ? NULL : fdopendir(fd);
}

void list_channels(struct sampled_process *process)
{
    AUTO_CLOSEDIR DIR *list = open_descriptors(process);
    size_t left = MAX_LISTED_FDS;

    if (!list)
        return;
    process->channels.count = 0;
    process->channels_ns = process->job->sweep_ns;
    for (struct dirent *entry; left-- && (entry = readdir(list));) {
        char link[64] = "";

        if (readlinkat(dirfd(list), entry->d_name, link, sizeof(link) - 1) > 0 &&
            channel_inode(link))
            vector_push(&process->channels, channel_inode(link));
    }
    vector_sort(&process->channels, compare_u64);
}

char *file_being_written(const struct sampled_process *process)
{
    AUTO_CLOSEDIR DIR *list = open_descriptors(process);
    size_t left = MAX_LISTED_FDS;
    char *path = NULL;

    /* Descriptors are listed in rising order, and the newest file usually has the highest. */
    for (struct dirent *entry; list && left-- && (entry = readdir(list));) {
        char name[sizeof("fd/") + NAME_MAX], link[PATH_MAX];
        struct stat descriptor;
        struct statx file;

        snprintf(name, sizeof(name), "fd/%s", entry->d_name);
        /* The link's own mode shows how the file was opened. */
        if (fstatat(dirfd(list), entry->d_name, &descriptor, AT_SYMLINK_NOFOLLOW) == 0 &&
            (descriptor.st_mode & S_IWUSR) && read_link(process, name, link) && *link == '/' &&
            !starts_with(link, "/dev/") && !starts_with(link, "/memfd:") &&
            read_file_type(process, name, &file) && S_ISREG(file.stx_mode))
            replace_string(&path, link);
    }
    return path;
}
