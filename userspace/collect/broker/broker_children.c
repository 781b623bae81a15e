// SPDX-License-Identifier: BSD-2-Clause
#include "collect/broker/broker_children.h"

#include <errno.h>
#include <linux/magic.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/local_socket.h"
#include "base/spawn.h"
#include "privilege/sandbox.h"

#define TIMEOUT_S 20 /* a user can stop such a child, or serve its reads slowly */
#define MAX_COPY_BYTES (128 << 20)
#define MAX_KEPT_FDS 4

struct child {
    pid_t pid;
    int socket_fd;
};

static int compare_fds(const void *left, const void *right)
{
    return COMPARE(*(const int *)left, *(const int *)right);
}

/* Those that are negative are ignored. */
static void close_all_but(int *fds, size_t count)
{
    int next = STDERR_FILENO + 1;

    qsort(fds, count, sizeof(*fds), compare_fds);
    for (size_t i = 0; i < count; i++)
        for (; next <= fds[i]; next++)
            if (next != fds[i])
                close(next);
    closefrom(next);
}

/* Like fork. The child holds nothing of the probes, and no descriptors but `kept` and its socket.
 */
static struct child start_child(const struct broker_settings *settings, const int *kept,
                                size_t kept_count)
{
    struct child child = {.pid = -1, .socket_fd = -1};
    int fds[MAX_KEPT_FDS];

    while (waitpid(-1, NULL, WNOHANG) > 0) /* those that were given up on */
        continue;
    error_destroy(spawn("a process", 0, &child.pid, &child.socket_fd));
    if (child.pid)
        return child;
    if (settings->probes)
        probes_destroy(settings->probes);
    memcpy(fds, kept, kept_count * sizeof(*kept));
    fds[kept_count] = child.socket_fd;
    close_all_but(fds, kept_count + 1);
    return child;
}

/* Returns 0 or an errno. */
static int await_child(struct child child, void *answer, size_t size, int *fd)
{
    AUTO_CLOSE int socket_fd = child.socket_fd;

    *fd = -1;
    if (child.pid < 0)
        return EAGAIN;
    socket_set_timeout(socket_fd, TIMEOUT_S);
    int failure = socket_receive_any_fd(socket_fd, answer, size, fd) ? 0 : errno;

    kill(child.pid, SIGKILL);
    /* One that has not answered may be stuck in a file system, where even that does not end it. */
    if (failure != EAGAIN)
        TEMP_FAILURE_RETRY(waitpid(child.pid, NULL, 0));
    return failure == EAGAIN ? ETIMEDOUT : failure;
}

/* A FUSE mount that was made in a user namespace refuses reads by ids that are not mapped there. */
static int copy_into_memory(int fd, off_t size)
{
    if (size > MAX_COPY_BYTES) {
        errno = EFBIG;
        return -1;
    }
    AUTO_CLOSE int copy_fd = memfd_create("code", MFD_CLOEXEC);
    ssize_t sent = copy_fd < 0 ? -1 : 1;

    for (off_t done = 0; sent > 0 && done < size;)
        sent = sendfile(copy_fd, fd, &done, (size_t)(size - done));
    return sent < 0 ? -1 : take_fd(&copy_fd);
}

struct open_answer {
    int errnum;
    struct code_file_status status;
};

static _Noreturn void open_and_answer(int socket_fd, const struct job_file_request *request)
{
    struct open_answer answer = {0};
    struct error *error = privilege_become_job(request->job, request->namespace_fd);
    int fd = -1;

    errno = EPERM;
    if (!error)
        fd = code_file_open(request->handles, request->location, &answer.status);
    if (fd >= 0 && request->is_for_another && request->namespace_fd >= 0 &&
        answer.status.filesystem == FUSE_SUPER_MAGIC)
        fd = copy_into_memory(fd, answer.status.stat.st_size);
    answer.errnum = fd < 0 ? errno : 0;
    socket_send(socket_fd, &answer, sizeof(answer), &fd, fd >= 0);
    _exit(EXIT_SUCCESS);
}

int open_as_job(const struct broker_settings *settings, const struct job_file_request *request,
                struct code_file_status *status)
{
    int kept[] = {request->handles->mapping_fd, request->handles->root_fd, request->namespace_fd};
    struct child child = start_child(settings, kept, ARRAY_LENGTH(kept));
    struct open_answer answer = {0};
    int fd;

    if (!child.pid)
        open_and_answer(child.socket_fd, request);
    int failure = await_child(child, &answer, sizeof(answer), &fd);

    *status = answer.status;
    errno = failure ?: answer.errnum;
    return fd;
}

static _Noreturn void find_and_answer(int socket_fd, const struct broker_settings *settings, int fd,
                                      const struct identity *reader, enum framework framework)
{
    struct uprobe_sites sites = {0};
    struct elf_file *file;

    if (privilege_drop_for_parsing(reader, settings->is_daemons) ||
        sandbox_enter(SANDBOX_ONE_FILE) || elf_file_open(fd, &file))
        _exit(EXIT_FAILURE);
    uprobe_sites_find(file, framework, settings->step_function, &sites);
    socket_send(socket_fd, &sites, sizeof(sites), NULL, 0);
    _exit(EXIT_SUCCESS);
}

struct error *find_sites_apart(const struct broker_settings *settings, int fd,
                               const struct identity *reader, enum framework framework,
                               struct uprobe_sites *sites)
{
    struct child child = start_child(settings, &fd, 1);
    AUTO_CLOSE int unwanted_fd = -1;

    if (!child.pid)
        find_and_answer(child.socket_fd, settings, fd, reader, framework);
    int failure = await_child(child, sites, sizeof(*sites), &unwanted_fd);
    bool is_valid = !failure && sites->count <= MAX_UPROBE_SITES;

    for (size_t i = 0; is_valid && i < sites->count; i++)
        is_valid = sites->each[i].uprobe < UPROBES && sites->each[i].group < GROUPS;
    if (is_valid)
        return NULL;
    *sites = (struct uprobe_sites){0};
    if (failure && failure != ECONNRESET)
        return error_system(failure, "cannot read its symbols");
    return error_new("cannot read its symbols (is it damaged, or not a 64-bit ELF file?)");
}
