// SPDX-License-Identifier: BSD-2-Clause
/* The witness processes, and the thread that forwards signals to the job. */
#include "recording/signal_relay.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/os/local_socket.h"
#include "base/os/spawn.h"

/*
 * How long a witness waits for a signal. Processes are signalled one at a time, so a witness may
 * get the signal later than this process does.
 */
#define WITNESS_WAIT_NS (50 * MILLISECOND)
#define ANSWER_TIMEOUT_MS 1000 /* in case a witness is frozen, or held by a debugger */
#define THREAD_STACK_BYTES (256 << 10)

/*
 * Job control signals are not relayed: this process stops and continues with its group, as the
 * shell expects.
 */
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

static _Noreturn void run_witness(int fd)
{
    int number;

    /*
     * Take another name, so that `pkill stallplane` misses the witnesses. That signal then counts
     * as sent only to `record`, and is forwarded.
     */
    prctl(PR_SET_NAME, "signal-witness");
    if (!keep_only_descriptors(&fd, 1, STDIN_FILENO))
        _exit(EXIT_FAILURE);
    while (socket_receive(STDIN_FILENO, &number, sizeof(number), NULL, 0)) {
        const struct timespec timeout = {.tv_nsec = WITNESS_WAIT_NS};
        sigset_t asked;

        sigemptyset(&asked);
        sigaddset(&asked, number);
        int seen = TEMP_FAILURE_RETRY(sigtimedwait(&asked, NULL, &timeout));

        socket_send(STDIN_FILENO, &seen, sizeof(seen), NULL, 0);
    }
    _exit(EXIT_SUCCESS);
}

static bool start_witness(struct witness *witness, enum witness_group group)
{
    AUTO_ERROR struct error *error = spawn("a witness", 0, &witness->pid, &witness->fd);

    if (error)
        return false;
    if (witness->pid == 0)
        run_witness(witness->fd);
    return group == IN_RECORD_GROUP || setpgid(witness->pid, witness->pid) == 0;
}

struct error *signal_relay_init(struct signal_relay *relay)
{
    sigset_t signals, children;

    relayed_signals(&signals);
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    sigprocmask(SIG_BLOCK, &children, NULL);
    /*
     * A closed pipe or a file size limit must not end this process before it has the job's status.
     */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    relay->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    relay->child_fd = signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK);
    relay->interrupt_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    bool is_ready = relay->signal_fd >= 0 && relay->child_fd >= 0 && relay->interrupt_fd >= 0;

    for (enum witness_group group = 0; is_ready && group < WITNESSES; group++)
        is_ready = start_witness(&relay->witnesses[group], group);
    return is_ready ? NULL : error_system(errno, "cannot prepare to pass signals on");
}

static void ask_witness(const struct witness *witness, int number)
{
    int late_answer;

    while (recv(witness->fd, &late_answer, sizeof(late_answer), MSG_DONTWAIT) > 0)
        continue;
    kill(witness->pid, SIGCONT);
    send(witness->fd, &number, sizeof(number), MSG_DONTWAIT | MSG_NOSIGNAL);
}

static bool witness_received(const struct witness *witness, int number)
{
    int seen = 0;

    TEMP_FAILURE_RETRY(
        poll(&(struct pollfd){.fd = witness->fd, .events = POLLIN}, 1, ANSWER_TIMEOUT_MS));
    return recv(witness->fd, &seen, sizeof(seen), MSG_DONTWAIT) > 0 && seen == number;
}

static void forward(struct signal_relay *relay, int number, pid_t sender)
{
    pid_t job = relay->job->pid;

    if (number == SIGINT || number == SIGTERM || number == SIGQUIT)
        eventfd_write(relay->interrupt_fd, 1);
    for (enum witness_group group = 0; group < WITNESSES; group++)
        ask_witness(&relay->witnesses[group], number);
    bool was_for_group = witness_received(&relay->witnesses[IN_RECORD_GROUP], number);
    bool was_for_all = witness_received(&relay->witnesses[IN_SEPARATE_GROUP], number);
    bool job_has_received = was_for_all || (was_for_group && getpgid(job) == getpgrp());

    /* A signal that the job sent to its parent is not forwarded back to the job. */
    if (!job_has_received && sender != job)
        job_signal(relay->job, number);
}

static void *relay_signals(void *context)
{
    struct signal_relay *relay = context;
    struct signalfd_siginfo info;

    while (!__atomic_load_n(&relay->is_ending, __ATOMIC_ACQUIRE)) {
        poll(&(struct pollfd){.fd = relay->signal_fd, .events = POLLIN}, 1, -1);
        bool has_signal = read(relay->signal_fd, &info, sizeof(info)) == sizeof(info);

        if (has_signal && info.ssi_signo == SIGINT)
            relay->had_sigint = true;
        if (has_signal && !__atomic_load_n(&relay->is_ending, __ATOMIC_ACQUIRE))
            forward(relay, (int)info.ssi_signo, (pid_t)info.ssi_pid);
    }
    return NULL;
}

struct error *signal_relay_start(struct signal_relay *relay, struct job *job)
{
    pthread_attr_t attributes;

    relay->job = job;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    int failure = pthread_create(&relay->thread, &attributes, relay_signals, relay);

    pthread_attr_destroy(&attributes);
    if (failure) {
        relay->job = NULL;
        return error_system(failure, "cannot start a thread to pass signals on");
    }
    return NULL;
}

bool signal_relay_stop(struct signal_relay *relay)
{
    sigset_t pending;

    if (relay->job) {
        __atomic_store_n(&relay->is_ending, true, __ATOMIC_RELEASE);
        /* Only to wake it. Under gVisor, a signal to that one thread would not reach the signalfd.
         */
        kill(getpid(), SIGWINCH);
        pthread_join(relay->thread, NULL);
        relay->job = NULL;
    }
    return relay->had_sigint || (sigpending(&pending) == 0 && sigismember(&pending, SIGINT));
}

void signal_relay_deinit(struct signal_relay *relay)
{
    signal_relay_stop(relay);
    close_indirect(&relay->signal_fd);
    close_indirect(&relay->child_fd);
    close_indirect(&relay->interrupt_fd);
    for (struct witness *each = relay->witnesses; each < relay->witnesses + WITNESSES; each++) {
        if (!each->pid)
            continue;
        close(each->fd);
        kill(each->pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(each->pid, NULL, 0));
        each->pid = 0;
    }
}
