// SPDX-License-Identifier: BSD-2-Clause
/* Decides whether a process is in the job, and opens its files. */
#include "collect/proc/proxy_server.h"

#include <fcntl.h>

#include "base/files.h"
#include "base/os/local_socket.h"
#include "collect/proc/proc_proxy.h"
#include "collect/proc/procfs.h"
#include "privilege/process_identity.h"

/* Each takes a descriptor. Any others are checked anew at each request. */
#define MAX_MEMBERS 512
#define MAX_GENERATIONS 256

/* A process stays in the job when its parent exits. The descriptor tells it from a later one. */
struct member {
    uint32_t pid;
    int directory_fd; /* /proc/PID */
};

struct server {
    const struct identity *owner;
    VECTOR(struct member) members;
};

static bool exists(int directory_fd)
{
    return faccessat(directory_fd, "stat", F_OK, 0) == 0;
}

static void forget_ended(struct server *server)
{
    for (size_t i = server->members.count; i--;) {
        if (exists(server->members.items[i].directory_fd))
            continue;
        close(server->members.items[i].directory_fd);
        vector_remove(&server->members, i, 1);
    }
}

/* Returns a descriptor that the server owns, or -1. */
static int find_member(const struct server *server, uint32_t pid)
{
    vector_for_each (member, &server->members)
        if (member->pid == pid)
            return member->directory_fd;
    return -1;
}

/* This process's own children are forks of it, apart from the command, which is in the scope. */
static bool is_adopted(uint32_t pid, uint32_t parent_pid)
{
    AUTO_CLOSE int directory_fd =
        parent_pid == (uint32_t)getpid() ? process_directory_open(pid) : -1;
    struct stat ours, theirs;

    return directory_fd >= 0 && stat("/proc/self/exe", &ours) == 0 &&
           fstatat(directory_fd, "exe", &theirs, 0) == 0 && !is_same_file(&ours, &theirs);
}

static bool descends_from_member(const struct server *server, uint32_t pid)
{
    struct process_status status;

    for (int i = 0; i < MAX_GENERATIONS && process_read_status(pid, &status); i++) {
        if (find_member(server, status.parent_pid) >= 0 || is_adopted(pid, status.parent_pid))
            return true;
        pid = status.parent_pid;
    }
    return false;
}

static int open_in_job(struct server *server, uint32_t pid, const char *name)
{
    int member_fd = find_member(server, pid);
    int fd = member_fd < 0 ? -1 : openat(member_fd, name, O_RDONLY | O_CLOEXEC);

    if (fd >= 0 || (member_fd >= 0 && exists(member_fd)))
        return fd;
    forget_ended(server);
    /* Opened before the check, so that it cannot be of a later process with the same id. */
    AUTO_CLOSE int directory_fd = process_directory_open(pid);

    if (directory_fd < 0 || !descends_from_member(server, pid))
        return -1;
    fd = openat(directory_fd, name, O_RDONLY | O_CLOEXEC);
    if (server->members.count < MAX_MEMBERS)
        vector_push(&server->members,
                    (struct member){.pid = pid, .directory_fd = take_fd(&directory_fd)});
    return fd;
}

/* The owner is checked after the open, in case the process has just run a set-user-ID program. */
static int open_memory(struct server *server, uint32_t pid)
{
    AUTO_CLOSE int fd = open_in_job(server, pid, "mem");

    if (fd < 0 || !server->owner)
        return take_fd(&fd);
    AUTO_CLOSE int directory_fd = process_directory_open(pid);
    CLEANUP(process_identity_deinit) struct process_identity process;

    if (process_identity_read(directory_fd, &process) &&
        process_belongs_to(&process, server->owner))
        return take_fd(&fd);
    return -1;
}

static void read_syscall(struct server *server, struct proxy_thread thread,
                         char text[PROXY_TEXT_BYTES])
{
    char name[48];
    struct stat file;

    snprintf(name, sizeof(name), "task/%u/syscall", thread.tid);
    AUTO_CLOSE int fd = open_in_job(server, thread.pid, name);

    /* A process that has gained privileges has files that root owns, whoever started it. */
    if (fd < 0 || (server->owner && (fstat(fd, &file) < 0 || file.st_uid != server->owner->uid)))
        return;
    ssize_t length = read(fd, text, PROXY_TEXT_BYTES - 1);

    text[length > 0 ? length : 0] = '\0';
}

void proxy_serve(int socket_fd, const struct scope_request *scope, const struct identity *owner)
{
    struct server server = {.owner = owner};
    struct proxy_request request;

    for (size_t i = 0; i < scope->pid_count; i++) {
        struct member root = {.pid = scope->pids[i],
                              .directory_fd = process_directory_open(scope->pids[i])};

        if (root.directory_fd >= 0)
            vector_push(&server.members, root);
    }
    while (socket_receive(socket_fd, &request, sizeof(request), NULL, 0)) {
        AUTO_CLOSE int memory_fd = -1;
        struct proxy_reply reply = {0};

        if (request.verb == PROXY_OPEN_MEMORY) {
            memory_fd = open_memory(&server, request.threads[0].pid);
        } else {
            for (size_t i = 0; i < request.count && i < PROXY_MAX_THREADS; i++)
                read_syscall(&server, request.threads[i], reply.texts[i]);
        }
        socket_send(socket_fd, &reply, sizeof(reply), &memory_fd, memory_fd >= 0);
    }
    vector_for_each (member, &server.members)
        close(member->directory_fd);
    vector_deinit(&server.members);
}
