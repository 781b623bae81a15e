// SPDX-License-Identifier: BSD-2-Clause
/*
 * Makes the job receive each signal exactly once. The job already gets signals sent to its process
 * group (by a terminal) or to every process (by Slurm or systemd), and a second copy would
 * interrupt the job's clean-up. Signals sent only to `record` must be forwarded. The kernel does
 * not say how a signal was sent, so two witness processes report whether they got it too: one in
 * `record`'s process group, and one in a group of its own.
 *
 * The relay has its own thread, so that signals are forwarded even while `record` is blocked.
 */
#pragma once

#include <pthread.h>

#include "recording/job.h"

enum witness_group {
    IN_RECORD_GROUP,
    IN_SEPARATE_GROUP,
    WITNESSES,
};

struct signal_relay {
    int child_fd;     /* readable when a child has changed state */
    int interrupt_fd; /* readable after SIGINT, SIGTERM or SIGQUIT */
    int signal_fd;    /* a signalfd for the signals that are relayed */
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

/*
 * Blocks the relayed signals, and ignores SIGPIPE and SIGXFSZ. Fork the job first, so that it does
 * not inherit these changes.
 */
MUST_CHECK struct error *signal_relay_init(struct signal_relay *relay);
void signal_relay_deinit(struct signal_relay *relay);

/* Starts forwarding. Signals that arrive before this call stay pending. */
MUST_CHECK struct error *signal_relay_start(struct signal_relay *relay, struct job *job);

/* Stops forwarding. Returns whether this process was ever sent SIGINT. */
bool signal_relay_stop(struct signal_relay *relay);
