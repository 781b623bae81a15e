// SPDX-License-Identifier: BSD-2-Clause
/* The library's side of formats/recorder_protocol.h. */
#include "agent/recorder_link.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/last_result.h"
#include "agent/ring/channel.h"
#include "agent/ring/old_glibc.h"
#include "base/clock.h"
#include "formats/array_length.h"

#define COMMAND "stallplane"
/*
 * Timeouts keep a stopped recorder from blocking the job for ever. Finishing a capture of several
 * hours takes minutes.
 */
#define BEGIN_TIMEOUT_MS 120000
#define FINISH_TIMEOUT_MS 600000
#define EXIT_TIMEOUT_MS 5000

static char library_path[PATH_MAX];

/* Runs at load time, because the path may be relative and the job may change directory. */
__attribute__((constructor)) static void find_library(void)
{
    int saved_errno = errno;
    Dl_info self;

    /* dladdr needs any address inside this library, and the buffer's own address is one. */
    if (!dladdr(library_path, &self) || !realpath(self.dli_fname, library_path))
        library_path[0] = '\0';
    errno = saved_errno;
}

const char *own_library_path(void)
{
    return library_path;
}

/* Returns 0 or an errno. */
static int spawn_command(const posix_spawn_file_actions_t *actions,
                         const posix_spawnattr_t *attributes, pid_t *child)
{
    static const char *const directories[] = {"", "../bin/", "../../bin/"};
    char *arguments[] = {COMMAND, RECORDER_COMMAND, NULL}, path[PATH_MAX + 32];
    const char *slash = strrchr(library_path, '/');

    for (size_t i = 0; slash && i < ARRAY_LENGTH(directories); i++) {
        snprintf(path, sizeof(path), "%.*s/%s" COMMAND, (int)(slash - library_path), library_path,
                 directories[i]);
        if (access(path, X_OK) == 0)
            return posix_spawn(child, path, actions, attributes, arguments, environ);
    }
    return posix_spawnp(child, COMMAND, actions, attributes, arguments, environ);
}

/*
 * The recorder gets /dev/null for its standard streams, so that it does not keep the job's streams
 * open. Returns 0 or an errno.
 */
static int spawn_recorder(int socket_fd)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    pid_t child;

    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket_fd, RECORDER_FD);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    int failure = spawn_command(&actions, &attributes, &child);

    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    if (!failure) /* the recorder forks, and its first process exits */
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    return failure;
}

static uint64_t cookie_of(int fd)
{
    uint64_t cookie = 0;
    socklen_t size = sizeof(cookie);

    return getsockopt(fd, SOL_SOCKET, SO_COOKIE, &cookie, &size) == 0 ? cookie : 0;
}

static bool still_owns_socket(const struct recorder_link *link)
{
    return link->fd >= 0 && cookie_of(link->fd) == link->cookie;
}

static bool becomes_readable(int fd, int timeout_ms)
{
    uint64_t deadline_ns = monotonic_ns() + (uint64_t)timeout_ms * MILLISECOND;

    for (uint64_t now_ns; (now_ns = monotonic_ns()) < deadline_ns;) {
        int left_ms = (int)((deadline_ns - now_ns) / MILLISECOND) + 1;

        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, left_ms) > 0)
            return true;
    }
    return false;
}

static bool exchange(const struct recorder_link *link, const void *message, size_t size,
                     int timeout_ms, struct recorder_reply *reply)
{
    if (!still_owns_socket(link) ||
        TEMP_FAILURE_RETRY(send(link->fd, message, size, MSG_NOSIGNAL)) != (ssize_t)size ||
        !becomes_readable(link->fd, timeout_ms) ||
        recv(link->fd, reply, sizeof(*reply), MSG_DONTWAIT | MSG_TRUNC) != sizeof(*reply))
        return false;
    reply->agent_address[sizeof(reply->agent_address) - 1] = '\0';
    reply->capture[sizeof(reply->capture) - 1] = reply->text[sizeof(reply->text) - 1] = '\0';
    return true;
}

/*
 * Closes `fd` and returns a duplicate with a higher number. If the job has closed a standard
 * stream, that stream's descriptor number must stay unused.
 */
static int move_above_standard_fds(int fd)
{
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, RECORDER_FD + 1);

    close(fd);
    return moved;
}

int recorder_begin(struct recorder_link *link, const struct recorder_request *request,
                   struct recorder_reply *reply)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return last_result_fail(errno, "cannot make a socket for the recorder: %s",
                                strerror(errno));
    int ours = move_above_standard_fds(ends[0]), theirs = move_above_standard_fds(ends[1]);

    *link = (struct recorder_link){.fd = ours, .cookie = cookie_of(ours)};
    int failure = ours < 0 || theirs < 0 ? EMFILE : spawn_recorder(theirs);

    if (theirs >= 0)
        close(theirs);
    if (failure)
        return last_result_fail(
            failure, "cannot run " COMMAND ": %s (it belongs beside %s, in ../bin or on PATH)",
            strerror(failure), library_path);
    /* A request with `orphan` asks to finish a dead recorder's capture, not to begin a new one. */
    int timeout_ms = request->orphan[0] ? FINISH_TIMEOUT_MS : BEGIN_TIMEOUT_MS;

    if (!exchange(link, request, sizeof(*request), timeout_ms, reply))
        return last_result_fail(EPROTO,
                                "the " COMMAND " command did not answer (check that it runs, and "
                                "that its version is " STALLPLANE_VERSION ")");
    link->pid = reply->pid;
    return reply->errnum ? last_result_fail(reply->errnum, "%s", reply->text) : 0;
}

bool recorder_finish(struct recorder_link *link, bool saves, struct recorder_reply *reply)
{
    return exchange(link, &(struct recorder_stop){.saves = saves}, sizeof(struct recorder_stop),
                    FINISH_TIMEOUT_MS, reply);
}

void recorder_close(struct recorder_link *link)
{
    if (still_owns_socket(link))
        close(link->fd);
    link->fd = -1;
}

void recorder_end(struct recorder_link *link)
{
    /* Reap the recorder, which becomes a child again if this process is a container's init. */
    if (still_owns_socket(link) && shutdown(link->fd, SHUT_WR) == 0 &&
        becomes_readable(link->fd, EXIT_TIMEOUT_MS) &&
        recv(link->fd, &(char){0}, 1, MSG_DONTWAIT) <= 0 && link->pid > 0)
        TEMP_FAILURE_RETRY(waitpid(link->pid, NULL, 0));
    recorder_close(link);
}
