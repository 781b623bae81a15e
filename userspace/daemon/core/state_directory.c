// SPDX-License-Identifier: BSD-2-Clause
/* Creates and locks the state directory. */
#include "daemon/core/state_directory.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/files.h"
#include "capture/run_directory.h"

#define TOUCH_PERIOD_NS (3600 * SECOND)
#define HOST_GONE_AFTER_S (7L * 24 * 3600)

struct error *state_directory_error(struct error *error)
{
    bool is_full = error && (error->errnum == ENOSPC || error->errnum == EDQUOT);

    return error_replace_remedy(error, is_full ? "make room, or lower max_size in [runs]"
                                               : "choose a state_dir that the daemon can write to");
}

static char *lock_path(const char *directory, const char *host)
{
    return format_string("%s/.%s.lock", directory, host);
}

/*
 * Locks a file rather than the directory, because on NFS other hosts do not see a lock on a
 * directory.
 */
static struct error *acquire(struct state_lock *lock, const char *path)
{
    AUTO_FREE char *runs = format_string("%s/runs", lock->directory);
    struct error *error = state_directory_error(make_directories(lock->directory));

    if (error)
        return error;
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);

    if (fd < 0)
        return state_directory_error(output_error(errno, "create", path));
    if (flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return error_new("another daemon is using %s (stop it, or give this one a --state-dir)",
                         lock->directory);
    if (mkdir(runs, S_IRWXU) < 0 && errno != EEXIST)
        return state_directory_error(output_error(errno, "create", runs));
    futimens(fd, NULL);
    close_indirect(&lock->fd);
    lock->fd = take_fd(&fd);
    lock->touched_ns = monotonic_ns();
    return NULL;
}

struct error *state_lock_init(struct state_lock *lock, const char *directory)
{
    AUTO_FREE char *host = run_host_name(), *path = lock_path(directory, host);

    *lock = (struct state_lock){.directory = directory, .fd = -1};
    return acquire(lock, path);
}

void state_lock_deinit(struct state_lock *lock)
{
    close_indirect(&lock->fd);
}

void state_lock_renew(struct state_lock *lock)
{
    AUTO_FREE char *host = run_host_name(), *path = lock_path(lock->directory, host);

    if (access(path, F_OK) < 0) {
        /* An error is ignored here: the next write to the history reports the same problem. */
        error_destroy(acquire(lock, path));
    } else if (monotonic_ns() - lock->touched_ns > TOUCH_PERIOD_NS) {
        futimens(lock->fd, NULL);
        lock->touched_ns = monotonic_ns();
    }
}

bool state_is_shared_with(const char *directory, const char *host)
{
    AUTO_FREE char *own = run_host_name(), *path = lock_path(directory, host);
    struct stat file;

    return strcmp(host, own) != 0 && stat(path, &file) == 0 &&
           time(NULL) - file.st_mtime < HOST_GONE_AFTER_S;
}
