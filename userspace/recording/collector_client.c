// SPDX-License-Identifier: BSD-2-Clause
/* Starts a collector, and implements the client's side of formats/collector_protocol.h. */
#include "recording/collector_client.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/files.h"
#include "base/os/local_socket.h"
#include "base/os/spawn.h"
#include "collect/collector.h"
#include "collect/proc/proxy_server.h"
#include "privilege/privilege.h"
#include "privilege/sudo_rule.h"
#include "recording/daemon_client.h"

#define EXIT_TIMEOUT_MS 5000
#define LAST_REPLY_TIMEOUT_S 60

/*
 * Runs `stallplane collect` under sudo, which may ask for a password if there is a terminal. With
 * no terminal and no --verbose, sudo's standard error goes to `stderr_fd`. Returns 0 or an errno.
 */
static int run_sudo(const char *socket_name, bool is_verbose, int stderr_fd)
{
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    bool may_ask = isatty(STDERR_FILENO) && tcgetpgrp(STDERR_FILENO) == getpgrp();
    char *arguments[] = {
        "sudo",
        may_ask ? "--prompt=stallplane loads its probes as root; your job runs as you.\n"
                  "[sudo] password for %p: "
                : "--non-interactive",
        self,
        "collect",
        (char *)socket_name,
        is_verbose ? "--verbose" : NULL,
        NULL,
    };
    posix_spawn_file_actions_t actions;
    pid_t sudo;

    /* sudo must not consume the job's standard input or write to the job's standard output. */
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    if (!may_ask && !is_verbose)
        posix_spawn_file_actions_adddup2(&actions, stderr_fd, STDERR_FILENO);
    int failure = self ? posix_spawnp(&sudo, "sudo", &actions, NULL, arguments, environ) : ENOENT;

    if (!failure)
        TEMP_FAILURE_RETRY(waitpid(sudo, NULL, 0));
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

/*
 * sudo closes inherited descriptors, so the collector must connect to a socket that we listen on.
 */
static struct error *start_through_sudo(bool is_verbose, int *control_fd)
{
    char name[SOCKET_NAME_BYTES], sudo_stderr[200] = "";
    AUTO_CLOSE int listener_fd = -1, stderr_fd = memfd_create("sudo", MFD_CLOEXEC);
    struct error *error = sudo_check_worth_trying();

    if (!error)
        error = socket_listen(name, &listener_fd);
    if (error)
        return error_context(error, "sudo was not tried");
    int failure = run_sudo(name, is_verbose, stderr_fd);

    if (failure)
        return error_system(failure, "sudo cannot be run");
    for (int fd; (fd = accept4(listener_fd, NULL, NULL, SOCK_CLOEXEC)) >= 0; close(fd)) {
        if (socket_peer(fd).uid == 0) {
            *control_fd = fd;
            return NULL;
        }
    }
    ssize_t size = pread(stderr_fd, sudo_stderr, sizeof(sudo_stderr) - 1, 0);

    if (size <= 0)
        return error_new("sudo did not start the collector");
    if (sudo_stderr[size - 1] == '\n')
        size--;
    sudo_stderr[size] = '\0';
    for (char *end = sudo_stderr; (end = strchr(end, '\n'));)
        *end = ' ';
    return error_new("sudo failed: %s", sudo_stderr);
}

static struct error *start_as_child(struct collector_client *client, bool is_verbose,
                                    const struct error *sudo_error)
{
    struct error *error = spawn("the collector", 0, &client->child, &client->control_fd);

    if (!error && client->child == 0)
        exit(
            collector_run(client->control_fd, is_verbose, sudo_error ? sudo_error->message : NULL));
    return error;
}

static void ask_daemon(struct collector_client *client, const char *socket)
{
    AUTO_ERROR struct error *error =
        daemon_get_collector(daemon_socket_path(socket), &client->control_fd);

    client->is_from_daemon = !error;
    if (error && !daemon_is_absent(socket, error))
        client->daemon_refusal = error_context(take(error), "going on without the daemon");
}

struct error *collector_client_init(struct collector_client *client,
                                    const struct collector_choice *choice)
{
    AUTO_ERROR struct error *privilege_error = privilege_check(), *sudo_error = NULL;

    *client = (struct collector_client){.control_fd = -1};
    if (privilege_error && choice->may_use_daemon)
        ask_daemon(client, choice->socket);
    if (privilege_error && !client->is_from_daemon && choice->may_use_sudo && geteuid() != 0)
        sudo_error = start_through_sudo(choice->is_verbose, &client->control_fd);
    if (client->control_fd >= 0)
        return NULL;
    return start_as_child(client, choice->is_verbose, sudo_error);
}

void collector_client_deinit(struct collector_client *client)
{
    error_destroy(take(client->daemon_refusal));
    if (client->control_fd < 0)
        return;
    shutdown(client->control_fd, SHUT_WR);
    bool has_ended = poll(&(struct pollfd){.fd = client->control_fd, .events = POLLRDHUP}, 1,
                          EXIT_TIMEOUT_MS) > 0;

    if (has_ended && client->child > 0)
        TEMP_FAILURE_RETRY(waitpid(client->child, NULL, 0));
    close_indirect(&client->control_fd);
}

/*
 * Waits for a reply. If the collector is our child, sends it SIGCONT every second in case it was
 * stopped. The last reply has a timeout, so that a stuck collector cannot block this process for
 * ever, nor a scheduler (such as Slurm) that waits for this process.
 */
static bool await_readable(const struct collector_client *client, bool is_last)
{
    struct pollfd control = {.fd = client->control_fd, .events = POLLIN};

    for (int waited_s = 1; TEMP_FAILURE_RETRY(poll(&control, 1, 1000)) == 0; waited_s++) {
        bool gives_up = is_last && waited_s == LAST_REPLY_TIMEOUT_S;

        if (client->child > 0)
            kill(client->child, gives_up ? SIGKILL : SIGCONT);
        if (gives_up)
            return false;
    }
    return true;
}

struct proxy_task {
    int socket_fd;
    struct scope_request scope;
};

static void *serve_as_proxy(void *argument)
{
    AUTO_FREE struct proxy_task *task = argument;

    proxy_serve(task->socket_fd, &task->scope, NULL);
    close(task->socket_fd);
    return NULL;
}

/* Takes ownership of the socket. If this fails, the sampler reports what it cannot read. */
static void start_proxy(struct collector_client *client, int socket_fd,
                        const struct scope_request *scope)
{
    struct proxy_task *task = allocate(1, sizeof(*task));
    pthread_t thread;

    *task = (struct proxy_task){.socket_fd = socket_fd, .scope = *scope};
    if (pthread_create(&thread, NULL, serve_as_proxy, task) != 0) {
        close(socket_fd);
        free(task);
        return;
    }
    pthread_detach(thread);
    /* An orphan would otherwise stop being this process's descendant. */
    client->adopts_orphans = prctl(PR_SET_CHILD_SUBREAPER, 1) == 0;
}

/* `request` is the one that began the recording, or NULL for the reply at the end. */
static struct error *await_reply(struct collector_client *client,
                                 const struct collector_request *request, const char *capture_path,
                                 struct collector_reply *reply)
{
    if (!await_readable(client, !request))
        return error_new("the collector has not answered for %d s (is it stopped, or waiting for "
                         "the disk?)",
                         LAST_REPLY_TIMEOUT_S);
    AUTO_CLOSE int proxy_fd = -1;
    bool has_replied =
        socket_receive_optional_fd(client->control_fd, reply, sizeof(*reply), &proxy_fd);

    if (!has_replied)
        return error_new("the collector ended unexpectedly (was it killed, or out of memory? "
                         "--verbose shows what it prints)");
    /*
     * NUL-terminate the strings: the sender could be any process that listened at the socket's
     * path.
     */
    reply->failure[sizeof(reply->failure) - 1] = reply->notice[sizeof(reply->notice) - 1] = '\0';
    /* Only our own child is trusted with the job's memory. */
    if (proxy_fd >= 0 && client->child > 0 && request)
        start_proxy(client, take_fd(&proxy_fd), &request->scope);
    if (reply->write_errno)
        return output_error(reply->write_errno, "write", capture_path);
    return reply->failure[0] ? error_new("%s", reply->failure) : NULL;
}

struct error *collector_client_start(struct collector_client *client,
                                     const struct collector_request *request, int capture_fd,
                                     int listener_fd, const char *capture_path,
                                     struct collector_reply *reply)
{
    /* If the send fails, the collector has ended, and await_reply reports why. */
    socket_send(client->control_fd, request, sizeof(*request), (int[]){capture_fd, listener_fd}, 2);
    return await_reply(client, request, capture_path, reply);
}

struct error *collector_client_stop(struct collector_client *client, bool job_ended,
                                    const char *capture_path, struct collector_reply *reply)
{
    /* Send nothing if the collector is already exiting: unread data would make our receive fail. */
    if (poll(&(struct pollfd){.fd = client->control_fd, .events = POLLIN}, 1, 0) <= 0)
        socket_send(
            client->control_fd,
            &(struct collector_stop){.job_ended = job_ended, .job_signal = client->job_signal},
            sizeof(struct collector_stop), NULL, 0);
    return await_reply(client, NULL, capture_path, reply);
}

struct error *collector_connect_and_run(const char *socket_name, bool is_verbose)
{
    AUTO_CLOSE int control_fd = -1;
    struct error *error = socket_connect(socket_name, &control_fd);

    if (error)
        return error;
    /* Go into the background, so that sudo exits instead of holding the job's terminal. */
    sigset_t hangup;
    sigemptyset(&hangup);
    sigaddset(&hangup, SIGHUP);
    sigprocmask(SIG_BLOCK, &hangup, NULL); /* it arrives when sudo closes its pseudo-terminal */
    error = go_into_background();
    if (!error)
        exit(collector_run(control_fd, is_verbose, NULL));
    return error;
}
