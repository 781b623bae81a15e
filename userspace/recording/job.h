// SPDX-License-Identifier: BSD-2-Clause
/* The user's command. It gets our streams, process group, signal state and limits, untouched. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

#define EXIT_OWN_FAILURE 125
#define EXIT_CANNOT_EXECUTE 126
#define EXIT_NOT_FOUND 127

struct job {
    const char *program;
    pid_t pid;
    int gate_fd;
    pthread_mutex_t lock; /* so that no signal goes to its id once that is free */
    bool has_ended;
    int fatal_signal;
    int exit_status; /* as a shell would report it */
};

/* Forks a child that waits to be released, and exits instead if we die first. */
MUST_CHECK struct error *job_init(struct job *job, char *const *command);

/* Ends a job that was never released. One that was is left alone. */
void job_deinit(struct job *job);

/* Returns once the command is executing. If it cannot be, the job has ended. */
MUST_CHECK struct error *job_release(struct job *job);

/* Updates has_ended and exit_status, without waiting. */
void job_poll(struct job *job);

/* From any thread. It does nothing once the job has ended. */
void job_signal(struct job *job, int number);
