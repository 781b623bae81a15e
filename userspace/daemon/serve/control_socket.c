// SPDX-License-Identifier: BSD-2-Clause
/* Binds the control socket, and sets its group and mode. */
#include "daemon/serve/control_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/files.h"
#include "base/os/local_socket.h"
#include "daemon/core/groups.h"
#include "privilege/privilege.h"

#define OWNER_ONLY (S_IRUSR | S_IWUSR)

static struct error *make_directory_for(const char *path)
{
    AUTO_FREE char *copy = copy_string(path);
    mode_t mask = umask(S_IWGRP | S_IWOTH); /* every user must be able to reach the socket */
    struct error *error = make_directories(dirname(copy));

    umask(mask);
    return error;
}

static struct error *remove_if_stale(const char *path)
{
    struct stat file;
    AUTO_CLOSE int fd = -1;

    if (lstat(path, &file) < 0)
        return NULL;
    if (!S_ISSOCK(file.st_mode))
        return error_new("%s exists, and is not a socket (choose another with --socket)", path);
    AUTO_ERROR struct error *error = socket_connect_to_path(path, 0, &fd);

    if (!error || error->errnum == EAGAIN)
        return error_new("another daemon is listening at %s (stop it, or choose another --socket)",
                         path);
    if (error->errnum != ECONNREFUSED)
        return error_remedy(take(error), "choose another --socket");
    return unlink(path) < 0 ? output_error(errno, "replace", path) : NULL;
}

static struct error *listen_privately(const char *path, struct control_socket *out)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    if (strlen(path) >= sizeof(address.sun_path))
        return error_new("\"%s\" cannot be a socket's path, which has 1 to %zu bytes", path,
                         sizeof(address.sun_path) - 1);
    memcpy(address.sun_path, path, strlen(path));
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    mode_t mask = umask(ACCESSPERMS & ~OWNER_ONLY);
    bool is_bound = fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0;

    umask(mask);
    if (!is_bound || listen(fd, SOMAXCONN) < 0)
        return error_system(errno, "cannot listen at %s", path);
    AUTO_CLOSE int file_fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat file;

    if (file_fd < 0 || fstat(file_fd, &file) < 0 || !S_ISSOCK(file.st_mode))
        return error_new("another process replaced the socket %s", path);
    out->fd = take_fd(&fd);
    out->file_fd = take_fd(&file_fd);
    out->path = copy_string(path);
    return NULL;
}

struct error *control_socket_init(struct control_socket *socket, const char *path)
{
    struct error *error = make_directory_for(path);

    if (!error)
        error = remove_if_stale(path);
    if (!error)
        error = error_remedy(listen_privately(path, socket), "choose another --socket");
    return error;
}

void control_socket_deinit(struct control_socket *socket)
{
    struct stat ours, named;

    /* If this daemon's socket was deleted, the path may be another daemon's by now. */
    if (fstat(socket->file_fd, &ours) == 0 && lstat(socket->path, &named) == 0 &&
        is_same_file(&ours, &named))
        unlink(socket->path);
    close_indirect(&socket->fd);
    close_indirect(&socket->file_fd);
    free(socket->path);
}

static struct error *set_mode(const struct control_socket *socket, mode_t mode)
{
    AUTO_FREE char *path = format_string("/proc/self/fd/%d", socket->file_fd);

    return chmod(path, mode) < 0 ? error_system(errno, "cannot set its mode") : NULL;
}

static struct error *set_group(const struct control_socket *socket, gid_t gid)
{
    int failure = privilege_set_file_group(socket->file_fd, gid);

    if (!failure)
        return NULL;
    return error_remedy(error_system(failure, "cannot give it to the group %u", gid),
                        "the daemon needs CAP_SETGID, or to be in that group");
}

struct error *control_socket_share(const struct control_socket *socket, const char *group)
{
    gid_t gid;

    if (strcmp(group, EVERYONE) == 0)
        return set_mode(socket, DEFFILEMODE);
    struct error *error = set_mode(socket, OWNER_ONLY);

    if (error || !*group)
        return error;
    if (!group_find(group, &gid))
        return error_new("there is no group \"%s\" (make it with `groupadd --system`, or set "
                         "`group` in [daemon]; then reload)",
                         group);
    error = set_group(socket, gid);
    if (error)
        return error;
    return set_mode(socket, OWNER_ONLY | S_IRGRP | S_IWGRP);
}
