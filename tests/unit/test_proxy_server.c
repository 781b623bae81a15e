// SPDX-License-Identifier: BSD-2-Clause
/* The sampler's proxy opens the files of the job's processes, and of no others. */
#include "unit.h"

#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/memory.h"
#include "collect/proc/proc_proxy.h"
#include "collect/proc/proxy_server.h"

struct server {
    int socket_fd;
    struct scope_request scope;
};

static void *serve(void *context)
{
    const struct server *server = context;

    proxy_serve(server->socket_fd, &server->scope, NULL);
    return NULL;
}

/* Forks a child and a grandchild, which wait for the pipe to close. */
static void start_family(const int lifeline[2], pid_t *child, pid_t *grandchild)
{
    int answer[2];

    assert_int_equal(pipe(answer), 0);
    *child = fork();
    if (*child == 0) {
        close(lifeline[1]);
        pid_t pid = fork();

        if (pid && write(answer[1], &pid, sizeof(pid)) < 0)
            _exit(EXIT_FAILURE);
        _exit((int)read(lifeline[0], &pid, 1));
    }
    assert_int_equal(read(answer[0], grandchild, sizeof(*grandchild)), sizeof(*grandchild));
    close(answer[0]);
    close(answer[1]);
}

static bool opens_memory(pid_t pid)
{
    AUTO_CLOSE int fd = proc_proxy_open_memory((uint32_t)pid);

    return fd >= 0;
}

static bool reads_syscall(pid_t pid, pid_t tid)
{
    struct proxy_request request = {
        .verb = PROXY_READ_SYSCALLS,
        .count = 1,
        .threads = {{.pid = (uint32_t)pid, .tid = (uint32_t)tid}},
    };
    struct proxy_reply reply;

    assert_true(proc_proxy_read_syscalls(&request, &reply));
    return reply.texts[0][0];
}

static void only_the_job_and_its_descendants_are_read(void **state)
{
    pid_t job, worker, stranger, strangers_child;
    int lifeline[2], ends[2];
    pthread_t thread;

    if (yama_ptrace_scope() > 0 && geteuid() != 0)
        skip();
    assert_int_equal(pipe(lifeline), 0);
    start_family(lifeline, &job, &worker);
    start_family(lifeline, &stranger, &strangers_child);
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    struct server server = {.socket_fd = ends[1],
                            .scope = {.pid_count = 1, .pids = {(uint32_t)job}}};

    assert_int_equal(pthread_create(&thread, NULL, serve, &server), 0);
    proc_proxy_connect(ends[0]);
    assert_true(opens_memory(job) && reads_syscall(job, job));
    assert_true(opens_memory(worker) && reads_syscall(worker, worker));
    assert_false(opens_memory(stranger) || reads_syscall(stranger, stranger));
    assert_false(opens_memory(strangers_child) || opens_memory(getpid()));
    assert_false(reads_syscall(job, stranger));

    kill(job, SIGKILL);
    waitpid(job, NULL, 0);
    assert_false(opens_memory(job));
    assert_true(opens_memory(worker) && reads_syscall(worker, worker));

    shutdown(ends[0], SHUT_RDWR);
    pthread_join(thread, NULL);
    close(lifeline[1]);
    waitpid(stranger, NULL, 0);
}

RUN_TESTS(cmocka_unit_test(only_the_job_and_its_descendants_are_read))
