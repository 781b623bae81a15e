// SPDX-License-Identifier: BSD-2-Clause
#include "daemon/control_socket.h"

#include <errno.h>
#include <libgen.h>

#include "base/files.h"
#include "collect/local_socket.h"

static struct error *make_directory_for(const char *path)
{
    AUTO_FREE char *copy = copy_string(path);
    mode_t mask = umask(S_IWGRP | S_IWOTH); /* all must be able to reach the socket */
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

struct error *control_socket_init(struct control_socket *socket, const char *path)
{
    *socket = (struct control_socket){.fd = -1};
    struct error *error = make_directory_for(path)
                              ?: remove_if_stale(path)
                              ?: error_remedy(socket_listen_at_path(path, &socket->fd),
                                              "choose another --socket");

    if (error)
        return error;
    socket->path = copy_string(path);
    lstat(path, &socket->file);
    return NULL;
}

void control_socket_deinit(struct control_socket *socket)
{
    struct stat file;

    /* If ours was deleted, the path may be another daemon's by now. */
    if (lstat(socket->path, &file) == 0 && is_same_file(&file, &socket->file))
        unlink(socket->path);
    close_indirect(&socket->fd);
    free(socket->path);
}
