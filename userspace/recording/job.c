// SPDX-License-Identifier: BSD-2-Clause
/* Forks the user's command, holds it until tracing is ready, and collects its exit status. */
#include "recording/job.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/os/local_socket.h"
#include "base/os/spawn.h"
#include "privilege/privilege.h"

/*
 * Waits for job_release, and then executes the command. It blocks on a socket instead of using
 * SIGSTOP, because a stopped child would stay stopped if its parent died.
 */
static _Noreturn void await_release_and_exec(int gate_fd, char *const *command)
{
    char hooks_entry[PYTHON_HOOKS_ENTRY_BYTES];

    if (!socket_receive(gate_fd, hooks_entry, sizeof(hooks_entry), NULL, 0))
        _exit(EXIT_OWN_FAILURE);
    python_hooks_export(hooks_entry);
    privilege_withhold_from_job();
    execvp(command[0], command);

    int failure = errno;
    socket_send(gate_fd, &failure, sizeof(failure), NULL, 0);
    _exit(failure == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE);
}

struct error *job_init(struct job *job, char *const *command)
{
    *job = (struct job){.program = command[0], .gate_fd = -1, .lock = PTHREAD_MUTEX_INITIALIZER};
    struct error *error = spawn(job->program, SPAWN_IS_JOB, &job->pid, &job->gate_fd);

    if (!error && job->pid == 0)
        await_release_and_exec(job->gate_fd, command);
    return error;
}

static void reap(struct job *job, int options)
{
    int status;

    pthread_mutex_lock(&job->lock);
    if (!job->has_ended && TEMP_FAILURE_RETRY(waitpid(job->pid, &status, options)) == job->pid) {
        job->has_ended = true;
        job->fatal_signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
        job->exit_status = job->fatal_signal ? 128 + job->fatal_signal : WEXITSTATUS(status);
    }
    pthread_mutex_unlock(&job->lock);
}

void job_signal(struct job *job, int number)
{
    pthread_mutex_lock(&job->lock);
    if (!job->has_ended)
        kill(job->pid, number);
    pthread_mutex_unlock(&job->lock);
}

void job_deinit(struct job *job)
{
    if (job->gate_fd < 0)
        return;
    shutdown(job->gate_fd, SHUT_RDWR);
    close_indirect(&job->gate_fd);
    reap(job, 0);
}

struct error *job_release(struct job *job)
{
    AUTO_CLOSE int gate_fd = take_fd(&job->gate_fd);
    int failure;

    /* A successful exec closes the other end. */
    if (!socket_send(gate_fd, job->hooks_entry, sizeof(job->hooks_entry), NULL, 0) ||
        !socket_receive(gate_fd, &failure, sizeof(failure), NULL, 0))
        return NULL;
    reap(job, 0);
    struct error *error = error_system(failure, "cannot run %s", job->program);
    if (failure == ENOENT && getenv("SUDO_UID"))
        return error_remedy(error, "sudo resets PATH; run stallplane without sudo, and it will use "
                                   "sudo for the probes alone");
    return error_remedy(error, failure == ENOENT ? "check its name, and PATH"
                                                 : "check that it is an executable program");
}

void job_poll(struct job *job)
{
    reap(job, WNOHANG);
}
