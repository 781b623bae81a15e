// SPDX-License-Identifier: BSD-2-Clause
/*
 * Runs the user's command, which inherits this process's streams, process group, signal state and
 * limits unchanged.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "recording/python_hooks.h"

#define EXIT_OWN_FAILURE 125 /* stallplane failed, not the job */
#define EXIT_CANNOT_EXECUTE 126
#define EXIT_NOT_FOUND 127

struct job {
    const char *program;
    pid_t pid;
    int gate_fd;          /* the socket on which the child waits for job_release; -1 afterwards */
    pthread_mutex_t lock; /* prevents signalling the pid after it has been reaped */
    char hooks_entry[PYTHON_HOOKS_ENTRY_BYTES]; /* if set, job_release adds it to PYTHONPATH */
    bool has_ended;
    int fatal_signal; /* 0 unless a signal ended the job */
    int exit_status;  /* as a shell would report it */
};

/* Forks a child that waits for job_release. The child exits if this process dies first. */
MUST_CHECK struct error *job_init(struct job *job, char *const *command);

/* Makes the child exit if job_release was never called. Otherwise leaves the job alone. */
void job_deinit(struct job *job);

/*
 * Lets the child execute the command, and returns once it has done so. If exec fails, the job has
 * ended and an error is returned.
 */
MUST_CHECK struct error *job_release(struct job *job);

/* Updates has_ended and exit_status, without waiting. */
void job_poll(struct job *job);

/* Any thread may call this. It does nothing once the job has ended. */
void job_signal(struct job *job, int number);
