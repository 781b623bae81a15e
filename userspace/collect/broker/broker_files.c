// SPDX-License-Identifier: BSD-2-Clause
#include "collect/broker/broker_files.h"

#include <errno.h>

#include "privilege/confinement.h"
#include "privilege/process_identity.h"

/* A sudoer's job may become root, and stays in the recording. */
static bool is_served(const struct broker_settings *settings, uint32_t pid,
                      const struct process_identity *process)
{
    const struct identity *user = served_user();

    if (!user)
        return true;
    if (process_belongs_to(process, user))
        return true;
    if (confined_uid())
        return false;
    return (process->has_one_user && process->file_owner == user->uid) ||
           (settings->probes && probes_trace_process(settings->probes, pid));
}

static bool is_served_now(const struct broker_settings *settings, uint32_t pid, int directory_fd)
{
    if (!served_user())
        return true;
    CLEANUP(process_identity_deinit) struct process_identity process;

    return process_identity_read(directory_fd, &process) && is_served(settings, pid, &process);
}

bool broker_may_adopt(const struct broker_settings *settings, uint32_t pid)
{
    /* For a stranger the probes decide, since they look at the task itself and not at its id. */
    if (!served_user() || confined_uid())
        return true;
    /* A job that is yet to exec has been vouched for, and may still look like root's. */
    if (settings->scope->kind == SCOPE_COMMAND)
        return pid == settings->scope->pids[0];
    AUTO_CLOSE int directory_fd = process_directory_open(pid);

    return is_served_now(settings, pid, directory_fd);
}

int broker_open_process_file(const struct broker_settings *settings,
                             const struct process_file *file)
{
    AUTO_CLOSE int directory_fd = process_directory_open(file->pid);
    struct stat ring;

    if (directory_fd < 0)
        return -1;
    if (is_served_now(settings, file->pid, directory_fd)) {
        AUTO_CLOSE int fd = process_file_open_at(directory_fd, file);

        if (fd < 0)
            return -1;
        bool is_anothers_ring = file->kind == PROC_DORMANT_RING && served_user() &&
                                (fstat(fd, &ring) < 0 || ring.st_uid != served_user()->uid);

        /* Again, because it may have run a setuid program just before the file was opened. */
        if (!is_anothers_ring && is_served_now(settings, file->pid, directory_fd))
            return take_fd(&fd);
    }
    errno = EACCES;
    return -1;
}

/*
 * A user's recording gets a file only with the rights of their process, or failing one their own.
 * Root's falls back on the process's rights where root is refused.
 */
int broker_open_code(const struct broker_settings *settings, struct code_location *location,
                     bool may_copy, struct opened_code *code)
{
    const struct identity *user = served_user();

    location->path[sizeof(location->path) - 1] = '\0';
    AUTO_CLOSE int directory_fd = location->pid ? process_directory_open(location->pid) : -1;
    CLEANUP(code_handles_close)
    struct code_handles handles = code_handles_open(directory_fd, location);

    *code = (struct opened_code){.fd = -1};
    if (!user) {
        code->fd = code_file_open(&handles, location, &code->status);
        if (code->fd >= 0)
            return 0;
        if (errno != EACCES)
            return errno;
    }
    CLEANUP(process_identity_deinit) struct process_identity process;
    struct job_file_request request = {
        .location = location,
        .handles = &handles,
        .job = user,
        .namespace_fd = -1,
        .is_for_another = may_copy && !user,
    };

    if (process_identity_read(directory_fd, &process) &&
        is_served(settings, location->pid, &process)) {
        request.job = &process.identity;
        request.namespace_fd = process.namespace_fd;
    } else {
        code_handles_close(&handles);
    }
    if (!request.job)
        return EACCES;
    code->fd = open_as_job(settings, &request, &code->status);
    code->has_reader = true;
    code->reader = (struct identity){.uid = request.job->uid, .gid = request.job->gid};
    return code->fd < 0 ? errno : 0;
}
