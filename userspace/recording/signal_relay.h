// SPDX-License-Identifier: BSD-2-Clause
/*
 * Makes the job receive each signal exactly once. It has already had what was sent to its process
 * group, as by a terminal, or to every process, as by Slurm or systemd; and a second one would cut
 * its clean-up short. What was sent to us alone must be passed on. The kernel does not say which
 * was which, so two witness processes do: one in our group, and one in a group of its own.
 *
 * A thread does this, so that nothing else that `record` waits for can hold a signal back.
 */
#pragma once

#include <pthread.h>

#include "recording/job.h"

enum witness_group {
    IN_OUR_GROUP,
    IN_OWN_GROUP,
    WITNESSES,
};

struct signal_relay {
    int child_fd;     /* readable when a child has changed state */
    int interrupt_fd; /* readable after a signal that asks us to end */
    int signal_fd;
    struct witness {
        pid_t pid;
        int fd;
    } witnesses[WITNESSES];
    struct job *job; /* NULL until the thread runs */
    pthread_t thread;
    bool is_ending;
    bool had_sigint;
};

#define NO_SIGNAL_RELAY                                                                            \
    {                                                                                              \
        .child_fd = -1, .interrupt_fd = -1, .signal_fd = -1                                        \
    }

/* Fork the job first. From here on, no signal that can be caught ends this process. */
MUST_CHECK struct error *signal_relay_init(struct signal_relay *relay);
void signal_relay_deinit(struct signal_relay *relay);

/* Until this, signals wait. */
MUST_CHECK struct error *signal_relay_start(struct signal_relay *relay, struct job *job);

/* Returns whether we were ever sent SIGINT. */
bool signal_relay_stop(struct signal_relay *relay);
