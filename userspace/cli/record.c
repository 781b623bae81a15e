// SPDX-License-Identifier: BSD-2-Clause
/* `stallplane record`: owns the job and the output, and holds no privilege that it can shed. */
#include <limits.h>
#include <poll.h>

#include "analyze/stacks/activities.h"
#include "capture/run_directory.h"
#include "cli/commands.h"
#include "cli/publish.h"
#include "cli/record_options.h"
#include "collect/agent_environment.h"
#include "collect/collector_client.h"
#include "collect/command_line.h"
#include "collect/job.h"
#include "collect/local_socket.h"
#include "collect/privilege.h"
#include "collect/signal_relay.h"
#include "collect/targets.h"
#include "export/terminal.h"
#include "symbols/elf_functions.h"

/* Each look reads the whole capture, so they grow rarer as it grows. */
#define LEAST_LOOK_SPACING_NS (1100 * MILLISECOND)
#define LOOK_SPACING_FRACTION 4

struct session {
    struct record_options options;
    struct collector_client collector;
    struct job job; /* these two for a command */
    struct signal_relay relay;
    struct targets targets; /* and this otherwise */
    char *capture_path;
    int capture_fd;
};

static void session_deinit(struct session *session)
{
    job_deinit(&session->job);
    signal_relay_deinit(&session->relay);
    targets_deinit(&session->targets);
    collector_client_deinit(&session->collector);
    close_indirect(&session->capture_fd);
    free(session->capture_path);
}

static struct error *prepare_job(struct session *session, int *listener_fd)
{
    struct collector_request *request = &session->options.request;

    if (may_be_native_function(request->step_function))
        command_list_files(session->options.command, sizeof(request->first_files),
                           request->first_files);
    struct error *error = agent_environment_prepare(request, listener_fd)
                              ?: job_init(&session->job, session->options.command)
                              ?: signal_relay_init(&session->relay);

    request->scope.pids[request->scope.pid_count++] = (uint32_t)session->job.pid;
    return error;
}

static struct error *prepare_targets(struct session *session, int *listener_fd)
{
    struct collector_request *request = &session->options.request;
    const char *cgroup = session->options.cgroup;
    char name[SOCKET_NAME_BYTES];

    agent_environment_advise(request);
    /* No agent is told of the socket or the token, but the collector listens all the same. */
    return (cgroup ? scope_find_cgroup(cgroup, request->scope.cgroup) : NULL)
               ?: targets_init(&session->targets, &request->scope)
               ?: socket_listen(name, listener_fd)
               ?: random_hex(sizeof(request->token), request->token);
}

/* Everything that can be found wrong before the job runs. */
static struct error *prepare(struct session *session)
{
    struct record_options *options = &session->options;
    struct collector_reply reply;
    AUTO_CLOSE int listener_fd = -1;
    struct error *error = collector_client_init(&session->collector, &options->collector);

    complain(take(session->collector.daemon_refusal));
    error = error ?: privilege_return_to_user()
            ?: activity_rules_check()
            ?: (options->command ? prepare_job : prepare_targets)(session, &listener_fd)
            ?: run_create(options->logdir, &session->capture_path, &session->capture_fd)
            ?: collector_client_start(&session->collector, &options->request, session->capture_fd,
                                      listener_fd, session->capture_path, &reply);

    if (error)
        return error;
    warn_of_logdir(options->logdir, stderr);
    if (reply.notice[0])
        print_line(stderr, "stallplane: %s", reply.notice);
    if (options->command)
        return job_release(&session->job);
    if (!options->duration_ns)
        print_line(stderr, "stallplane: recording; Ctrl-C ends it, and leaves the job running");
    return NULL;
}

/* True at the deadline; false when the job ends, or `watched_fd` (if not -1) is readable. */
static bool attend_job(struct session *session, uint64_t deadline_ns, int watched_fd)
{
    struct pollfd fds[] = {{session->relay.signal_fd, POLLIN, 0}, {watched_fd, POLLIN, 0}};

    for (job_poll(&session->job); !session->job.has_ended && !fds[1].revents;
         job_poll(&session->job)) {
        uint64_t left_ns = excess(deadline_ns, monotonic_ns());

        if (!left_ns)
            return true;
        poll(fds, ARRAY_LENGTH(fds), (int)min_u64(left_ns / MILLISECOND + 1, INT_MAX));
        signal_relay_forward(&session->relay, session->job.pid);
    }
    return false;
}

/* The collector knows marks, and only the analysis knows steps. */
static bool is_past_last_step(const struct session *session)
{
    AUTO_RUN struct run run = {0};
    AUTO_ERROR struct error *error = run_open(&run, session->capture_path) ?: run_analyse(&run);

    if (error || !run.summary.loops.count || run.summary.found.last <= session->options.steps.last)
        return false;
    const struct loop *loop = run.summary.loops.items[0].loop;

    /* A job that we start may well have a loop that prepares its data first. */
    return !loop->is_evaluation && !(session->options.command && is_inferred(loop->method));
}

/* Returns when the recording should end. */
static void attend(struct session *session)
{
    const struct record_options *options = &session->options;
    uint64_t start_ns = monotonic_ns();
    uint64_t end_ns = options->duration_ns ? start_ns + options->duration_ns : UINT64_MAX;
    int control_fd = session->collector.control_fd;

    for (bool goes_on = true; goes_on;) {
        uint64_t now_ns = monotonic_ns();
        uint64_t look_ns =
            now_ns + max_u64(LEAST_LOOK_SPACING_NS, (now_ns - start_ns) / LOOK_SPACING_FRACTION);
        uint64_t until_ns = options->steps.last < INT64_MAX ? min_u64(look_ns, end_ns) : end_ns;

        goes_on = (options->command ? attend_job(session, until_ns, control_fd)
                                    : targets_attend(&session->targets, until_ns, control_fd)) &&
                  until_ns < end_ns && !is_past_last_step(session);
    }
}

int record_command(int argc, char **argv)
{
    CLEANUP(session_deinit)
    struct session session = {
        .collector.control_fd = -1,
        .job.gate_fd = -1,
        .relay = {.signal_fd = -1, .witness_fd = -1},
        .targets.signal_fd = -1,
        .capture_fd = -1,
    };
    struct job *job = &session.job;
    struct collector_reply reply = {0};

    record_options_parse(argc, argv, &session.options);
    if (complain(prepare(&session))) {
        if (session.capture_path)
            run_discard(session.capture_path);
        return job->has_ended ? job->exit_status : EXIT_OWN_FAILURE;
    }
    attend(&session);

    bool has_ended = job->has_ended || session.targets.have_ended;
    struct error *error =
        collector_client_stop(&session.collector, has_ended, session.capture_path, &reply);

    if (reply.failure[0]) {
        complain(error);
        run_discard(session.capture_path);
        return EXIT_OWN_FAILURE;
    }
    bool is_whole = !complain(error_context(error, "the recording ended early%s",
                                            has_ended ? "" : ", and the job goes on"));

    is_whole &=
        !complain(run_restore(session.options.logdir, session.capture_fd, &session.capture_path)
                      ?: publish(session.capture_path, stderr));
    if (!session.options.command)
        return is_whole ? EXIT_SUCCESS : EXIT_OWN_FAILURE;
    attend_job(&session, UINT64_MAX, -1);
    return job->exit_status;
}
