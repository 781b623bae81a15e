// SPDX-License-Identifier: BSD-2-Clause
/* Starts and reaps the daemon's children, and adds up their CPU time. */
#include "daemon/core/children.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/os/spawn.h"
#include "privilege/privilege.h"

#define MAX_ARGUMENTS 16
#define EXIT_CANNOT_RUN 127

struct child {
    pid_t key; /* pid */
    bool is_for_user_request;
    void (*on_exit)(void *context, int status);
    void *context;
    bool frees_context;
    UT_hash_handle hh;
};

struct children {
    struct child *running;
    struct event *sigchld;
    uint64_t ended_cpu_ns; /* excludes children that served a user's request */
};

static uint64_t timeval_ns(struct timeval time)
{
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_usec * MICROSECOND;
}

/* Handles SIGCHLD. As PID 1 of a container, the daemon also reaps orphans that it did not start. */
static void reap(evutil_socket_t number, short what, void *context)
{
    struct children *children = context;
    struct rusage usage;
    int status;

    for (pid_t pid; (pid = wait4(-1, &status, WNOHANG, &usage)) > 0;) {
        AUTO_FREE struct child *child = hash_find(children->running, pid);

        if (!child)
            continue;
        HASH_DEL(children->running, child);
        if (!child->is_for_user_request)
            children->ended_cpu_ns += timeval_ns(usage.ru_utime) + timeval_ns(usage.ru_stime);
        if (child->on_exit)
            child->on_exit(child->context, status);
    }
}

struct children *children_create(struct event_base *base)
{
    struct children *children = allocate(1, sizeof(*children));

    children->sigchld = evsignal_new(base, SIGCHLD, reap, children);
    evsignal_add(children->sigchld, NULL);
    return children;
}

void children_destroy(struct children *children)
{
    event_free(children->sigchld);
    hash_for_each (child, children->running)
        if (child->frees_context)
            free(child->context);
    hash_destroy(children->running, free);
    free(children);
}

/* Runs in the new child. Returns only on failure. */
static void exec_child(const struct child_settings *settings)
{
    char *arguments[MAX_ARGUMENTS + 2] = {"stallplane"};

    for (size_t i = 0; i < MAX_ARGUMENTS && settings->arguments[i]; i++)
        arguments[i + 1] = (char *)settings->arguments[i];
    setpgid(0, 0); /* Ctrl-C must reach only the daemon, which ends its children in order */
    if (keep_only_descriptors(settings->fds, settings->fd_count, CHILD_FIRST_FD))
        execv("/proc/self/exe", arguments);
}

struct error *child_start(struct children *children, const struct child_settings *settings,
                          struct child **out)
{
    AUTO_FREE char *what = format_string("`stallplane %s`", settings->arguments[0]);
    pid_t pid;
    struct error *error =
        spawn(what, settings->outlives_daemon ? 0 : SPAWN_DIES_WITH_PARENT, &pid, NULL);

    if (error)
        return error;
    if (pid == 0) {
        exec_child(settings);
        _exit(EXIT_CANNOT_RUN);
    }
    struct child *child = hash_ensure(children->running, pid);

    child->is_for_user_request = settings->is_for_user_request;
    child->on_exit = settings->on_exit;
    child->context = settings->context;
    child->frees_context = settings->frees_context;
    if (out)
        *out = child;
    return NULL;
}

void child_release(struct child *child, int signal_number)
{
    child->on_exit = NULL;
    if (signal_number)
        kill(child->key, signal_number);
}

uint64_t children_cpu_ns(const struct children *children)
{
    uint64_t total_ns = children->ended_cpu_ns;
    clockid_t clock;

    hash_for_each (child, children->running)
        if (!child->is_for_user_request && clock_getcpuclockid(child->key, &clock) == 0)
            total_ns += clock_ns(clock);
    return total_ns;
}

struct error *child_drop_privileges(const char *user)
{
    pid_t parent = getppid();
    struct error *error = privilege_drop_to_user(user);

    if (error)
        return error;
    /* Changing the user id clears the parent-death signal, so set it again. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return error_system(errno, "cannot give up the daemon's privileges");
    return getppid() == parent ? NULL : error_new("the daemon has ended");
}
