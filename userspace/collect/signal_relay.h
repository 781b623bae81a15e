// SPDX-License-Identifier: BSD-2-Clause
/*
 * Makes the job receive each signal exactly once. It shares our process group, so it has already
 * had what a terminal or `kill -PGID` sent, and a second SIGINT would cut its clean-up short. What
 * was sent to us alone must be passed on. The kernel does not say which was which, so a witness
 * process in the group does: it gets the first kind only.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct signal_relay {
    int signal_fd; /* readable when there is a signal, or a child has changed state */
    int witness_fd;
    pid_t witness;
};

/* Fork the job first. From here on, not even a second Ctrl-C ends this process or its profile. */
MUST_CHECK struct error *signal_relay_init(struct signal_relay *relay);
void signal_relay_deinit(struct signal_relay *relay);

/* Deals with the signals that are waiting. */
void signal_relay_forward(struct signal_relay *relay, pid_t job);
