// SPDX-License-Identifier: BSD-2-Clause
/*
 * The process that a job spawns by calling stallplane.server.start. It is the supervisor that
 * remote/request_socket.h describes, and the gRPC server is its child. It records by attaching, so
 * the job runs no stallplane code and can be recorded even when hung.
 *
 * Attaching needs the probes. Without them, the supervisor forwards each capture request and its
 * socket to the job, which records itself (see python/stallplane/_self_capture.py).
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/os/local_socket.h"
#include "base/os/process_watch.h"
#include "base/os/spawn.h"
#include "cli/commands.h"
#include "cli/hidden_commands.h"
#include "daemon/core/children.h"
#include "daemon/serve/caller_check.h"
#include "privilege/privilege.h"
#include "recording/agent_environment.h"
#include "recording/collector_client.h"
#include "recording/live_recording.h"
#include "remote/profiler_service.h"

#define JOB_FD STDIN_FILENO
#define GIVEN_LISTENER_FD STDOUT_FILENO
#define SERVER_USER "nobody"
#define RESTART_PAUSE_MS 1000

static const struct remote_limits limits = {
    .max_duration_ns = 300 * SECOND,
    .max_bytes = 256 << 20,
    .max_captures = 1,
};

struct supervisor {
    pid_t job;
    struct process_watch job_watch; /* the job's child may keep JOB_FD open */
    bool can_attach;                /* a collector with probes is available */
    int listener_fd;                /* the gRPC port */
    pid_t server;
    int channel_fd; /* the socket to the server */
};

static bool has_job_ended(const struct supervisor *supervisor, int timeout_ms)
{
    struct pollfd link = {.fd = JOB_FD, .events = POLLRDHUP};

    return process_watch_poll(&supervisor->job_watch, &link, 1, timeout_ms);
}

/* Waits until `fd` or `other_fd` (which may be -1) is readable, the job ends, or time runs out. */
static void wait_for(const struct supervisor *supervisor, int fd, int other_fd, int timeout_ms)
{
    struct pollfd fds[] = {
        {.fd = JOB_FD, .events = POLLRDHUP},
        {.fd = fd, .events = POLLIN},
        {.fd = other_fd, .events = POLLIN},
    };

    process_watch_poll(&supervisor->job_watch, fds, ARRAY_LENGTH(fds), timeout_ms);
}

static struct collector_choice choose_collector(void)
{
    const char *no_sudo = getenv("STALLPLANE_NO_SUDO");

    return (struct collector_choice){.may_use_daemon = true, .may_use_sudo = !no_sudo || !*no_sudo};
}

static bool can_attach(void)
{
    AUTO_ERROR struct error *missing = privilege_check();

    if (!missing)
        return true;
    CLEANUP(collector_client_deinit) struct collector_client collector;
    struct collector_choice choice = choose_collector();
    AUTO_ERROR struct error *error = collector_client_init(&collector, &choice);

    /* A collector that is not our child came from the daemon or sudo, and so is privileged. */
    return !error && !collector.child;
}

static struct error *record_by_attaching(const struct supervisor *supervisor,
                                         struct collector_request *request, uint64_t duration_ns,
                                         int request_fd, int *capture_fd)
{
    CLEANUP(live_recording_deinit) struct live_recording recording;
    struct collector_choice choice = choose_collector();
    struct collector_reply reply;

    agent_environment_explain_no_gpu(request);
    struct error *error = live_recording_init(&recording, &choice);

    if (!error)
        error = live_recording_use_memory(&recording);
    if (!error)
        error = live_recording_start(&recording, request, &reply);
    if (error)
        return error;
    wait_for(supervisor, request_fd, recording.collector.control_fd,
             (int)(duration_ns / MILLISECOND));
    error = live_recording_stop(&recording, has_job_ended(supervisor, 0), &reply);
    *capture_fd = take_fd(&recording.capture_fd);
    return error;
}

static void record(const struct supervisor *supervisor, struct capture_request *capture_request,
                   int request_fd)
{
    struct collector_request request = {
        .level = capture_request->host_level < LEVEL_LIGHT
                     ? LEVEL_LIGHT
                     : min_u64(capture_request->host_level, LEVEL_FULL),
        .samples_densely = capture_request->python_level > 0,
        .scope = {.kind = SCOPE_PROCESS, .pid_count = 1, .pids = {(uint32_t)supervisor->job}},
    };

    capture_request_limit(capture_request, &limits, &request);
    if (supervisor->can_attach) {
        AUTO_CLOSE int capture_fd = -1;
        struct error *error = record_by_attaching(
            supervisor, &request, capture_request->duration_ns, request_fd, &capture_fd);

        request_socket_send_reply(request_fd, error, capture_fd);
    } else if (request.notice[0]) { /* refuse: a job that records itself cannot show the notice */
        request_socket_send_reply(request_fd, error_new("%s", request.notice), -1);
    } else if (socket_send(JOB_FD, capture_request, sizeof(*capture_request), &request_fd, 1)) {
        /* The job sends a byte when it has finished with the request. */
        wait_for(supervisor, JOB_FD, -1, -1);
        recv(JOB_FD, &(char){0}, 1, MSG_DONTWAIT);
    }
}

/*
 * Becomes SERVER_USER. If that fails, as in a container whose only user is root, drops just the
 * capabilities.
 */
static bool drop_privileges(void)
{
    AUTO_ERROR struct error *user_error = child_drop_privileges(SERVER_USER);
    AUTO_ERROR struct error *error = user_error ? privilege_drop_capabilities() : NULL;

    return !error && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0;
}

/* Returns once the server has sent a byte to show that it has dropped its privileges. */
static bool start_server(struct supervisor *supervisor)
{
    AUTO_CLOSE int channel_fd = -1;
    AUTO_ERROR struct error *error = spawn("the server", 0, &supervisor->server, &channel_fd);

    if (!error && supervisor->server == 0) {
        struct remote_limits server_limits = limits;
        struct allowed_callers allowed = {
            .owner = getuid(),
            .group = getenv("STALLPLANE_SERVER_GROUP") ?: "",
            .remedy = "the job is another user's: have them start it with STALLPLANE_SERVER_GROUP "
                      "set to a group of yours",
        };

        restrict_callers(supervisor->listener_fd, &allowed, &server_limits);
        process_watch_deinit(&supervisor->job_watch);
        if (!replace_with_null(JOB_FD) || !drop_privileges() ||
            send(channel_fd, "", 1, MSG_NOSIGNAL) != 1)
            _exit(EXIT_FAILURE);
        error = profiler_service_run(supervisor->listener_fd, channel_fd, &server_limits);
        _exit(complain(take(error)) ? EXIT_FAILURE : EXIT_SUCCESS);
    }
    if (error || TEMP_FAILURE_RETRY(recv(channel_fd, &(char){0}, 1, 0)) != 1)
        return false;
    supervisor->channel_fd = take_fd(&channel_fd);
    return true;
}

/* Returns when the job or the server has ended. */
static void handle_requests(const struct supervisor *supervisor)
{
    while (!has_job_ended(supervisor, 0)) {
        AUTO_CLOSE int request_fd = -1;
        AUTO_ERROR struct error *error = request_socket_create(supervisor->channel_fd, &request_fd);
        struct capture_request capture_request;

        if (error)
            return;
        wait_for(supervisor, request_fd, -1, -1);
        if (request_socket_read_request(request_fd, &capture_request))
            record(supervisor, &capture_request, request_fd);
    }
}

static void stop_server(struct supervisor *supervisor)
{
    if (has_job_ended(supervisor, 0)) /* free the port at once for the job's next run */
        shutdown(supervisor->listener_fd, SHUT_RDWR);
    close_indirect(&supervisor->channel_fd);
    if (kill(supervisor->server, SIGTERM) == 0)
        TEMP_FAILURE_RETRY(waitpid(supervisor->server, NULL, 0));
}

int job_server_command(int argc, char **argv)
{
    struct supervisor supervisor = {.job = socket_spawner(JOB_FD)};

    if (argc != 1 || supervisor.job <= 0) {
        complain(error_new("`" JOB_SERVER_COMMAND "` is for stallplane.server.start to run"));
        return EXIT_USAGE;
    }
    /* Stop being the job's child, because the job might wait for, signal or record its children. */
    if (complain(go_into_background()))
        return EXIT_FAILURE;
    sigset_t none;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    signal(SIGXFSZ, SIG_IGN);
    setsid();
    supervisor.listener_fd = fcntl(GIVEN_LISTENER_FD, F_DUPFD_CLOEXEC, 0);
    if (!replace_with_null(GIVEN_LISTENER_FD))
        close(GIVEN_LISTENER_FD);
    process_watch_init(&supervisor.job_watch, (uint32_t)supervisor.job);
    supervisor.can_attach = can_attach();
    if (chdir("/") < 0 || !start_server(&supervisor))
        return EXIT_FAILURE;
    socket_send(JOB_FD, &supervisor.can_attach, sizeof(supervisor.can_attach), NULL, 0);
    do {
        handle_requests(&supervisor);
        stop_server(&supervisor);
    } while (!has_job_ended(&supervisor, RESTART_PAUSE_MS) && start_server(&supervisor));
    return EXIT_SUCCESS;
}
