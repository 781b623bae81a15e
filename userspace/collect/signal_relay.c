// SPDX-License-Identifier: BSD-2-Clause
#include "collect/signal_relay.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "collect/local_socket.h"

/* A group is signalled one process at a time, so the witness's turn may come after ours. */
#define WITNESS_PATIENCE_NS (50 * MILLISECOND)

/* Job control is left alone: we stop and continue with the group, as the shell expects. */
static void relayed_signals(sigset_t *set)
{
    static const int signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,  SIGUSR1,
                                  SIGUSR2, SIGALRM, SIGXCPU, SIGWINCH, SIGPWR};

    sigemptyset(set);
    for (size_t i = 0; i < ARRAY_LENGTH(signals); i++)
        sigaddset(set, signals[i]);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        sigaddset(set, number);
}

static _Noreturn void bear_witness(int fd)
{
    int number;

    prctl(PR_SET_NAME, "signal-witness"); /* so that `pkill stallplane` counts as sent to us */
    if (dup2(fd, STDIN_FILENO) < 0)
        _exit(EXIT_FAILURE);
    closefrom(STDIN_FILENO + 1);
    while (socket_receive(STDIN_FILENO, &number, sizeof(number), NULL, 0)) {
        const struct timespec patience = {.tv_nsec = WITNESS_PATIENCE_NS};
        sigset_t asked;

        sigemptyset(&asked);
        sigaddset(&asked, number);
        bool has_seen = TEMP_FAILURE_RETRY(sigtimedwait(&asked, NULL, &patience)) == number;
        socket_send(STDIN_FILENO, &has_seen, sizeof(has_seen), NULL, 0);
    }
    _exit(EXIT_SUCCESS);
}

struct error *signal_relay_init(struct signal_relay *relay)
{
    sigset_t signals;
    int ends[2];

    *relay = (struct signal_relay){.witness_fd = -1};
    relayed_signals(&signals);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    /* Neither a closed pipe nor a size limit may end us before the job's status is passed on. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    relay->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    if (relay->signal_fd < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(errno, "cannot prepare to pass signals on");
    AUTO_CLOSE int theirs = ends[1];
    relay->witness_fd = ends[0];
    relay->witness = fork();
    if (relay->witness == 0)
        bear_witness(theirs);
    return relay->witness < 0 ? error_system(errno, "cannot prepare to pass signals on") : NULL;
}

void signal_relay_deinit(struct signal_relay *relay)
{
    close_indirect(&relay->signal_fd);
    close_indirect(&relay->witness_fd);
    if (relay->witness > 0)
        TEMP_FAILURE_RETRY(waitpid(relay->witness, NULL, 0));
}

static bool was_sent_to_group(const struct signal_relay *relay, int number)
{
    bool has_seen = false;

    return socket_send(relay->witness_fd, &number, sizeof(number), NULL, 0) &&
           socket_receive(relay->witness_fd, &has_seen, sizeof(has_seen), NULL, 0) && has_seen;
}

void signal_relay_forward(struct signal_relay *relay, pid_t job)
{
    struct signalfd_siginfo info;

    while (read(relay->signal_fd, &info, sizeof(info)) == sizeof(info)) {
        int number = (int)info.ssi_signo;

        if (number == SIGCHLD)
            continue;
        bool job_has_it = was_sent_to_group(relay, number) && getpgid(job) == getpgrp();

        /* A job that signals its parent does not mean itself. */
        if (!job_has_it && (pid_t)info.ssi_pid != job)
            kill(job, number);
    }
}
