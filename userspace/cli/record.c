// SPDX-License-Identifier: BSD-2-Clause
/* `stallplane record`: owns the job and the output, and holds no privilege that it can shed. */
#include <limits.h>
#include <poll.h>

#include "capture/run_directory.h"
#include "cli/commands.h"
#include "cli/record_options.h"
#include "collect/agent_environment.h"
#include "collect/collector_client.h"
#include "collect/job.h"
#include "collect/privilege.h"
#include "collect/signal_relay.h"
#include "export/event_file.h"
#include "export/report.h"
#include "export/terminal.h"
#include "export/xspace.h"

struct session {
    struct record_options options;
    struct collector_client collector;
    struct job job;
    struct signal_relay relay;
    char *capture_path;
    int capture_fd;
};

static void session_deinit(struct session *session)
{
    job_deinit(&session->job);
    signal_relay_deinit(&session->relay);
    collector_client_deinit(&session->collector);
    close_indirect(&session->capture_fd);
    free(session->capture_path);
}

/* Everything that can be found wrong before the job runs. */
static struct error *prepare(struct session *session)
{
    struct record_options *options = &session->options;
    struct collector_reply reply;
    AUTO_CLOSE int listener_fd = -1;
    struct error *error =
        collector_client_init(&session->collector, options->may_use_sudo, options->is_verbose)
            ?: privilege_return_to_user()
            ?: agent_environment_prepare(&options->request, &listener_fd)
            ?: job_init(&session->job, options->command)
            ?: signal_relay_init(&session->relay)
            ?: run_create(options->logdir, &session->capture_path, &session->capture_fd);

    if (error)
        return error;
    options->request.job_pid = (uint32_t)session->job.pid;
    error = collector_client_start(&session->collector, &options->request, session->capture_fd,
                                   listener_fd, session->capture_path, &reply);
    if (!error && reply.no_probes_reason[0])
        print_line(stderr, "stallplane: recording only GPU work and marked steps: %s",
                   reply.no_probes_reason);
    return error;
}

/* Returns when the job ends, the deadline passes, or `watched_fd` (if not -1) is readable. */
static void attend_job(struct session *session, uint64_t deadline_ns, int watched_fd)
{
    struct pollfd fds[] = {{session->relay.signal_fd, POLLIN, 0}, {watched_fd, POLLIN, 0}};

    for (job_poll(&session->job); !session->job.has_ended && !fds[1].revents;
         job_poll(&session->job)) {
        uint64_t left_ns = excess(deadline_ns, monotonic_ns());

        if (!left_ns)
            return;
        poll(fds, ARRAY_LENGTH(fds), (int)min_u64(left_ns / MILLISECOND + 1, INT_MAX));
        signal_relay_forward(&session->relay, session->job.pid);
    }
}

static struct error *write_viewer_files(struct run *run)
{
    AUTO_FREE char *xspace_path = run_xspace_path(run->capture_path);
    AUTO_FREE char *logdir = run_logdir(run->capture_path), *host = run_host_name();

    return run_write_xspace(run, xspace_path, XSPACE_EVENT_BUDGET)
               ?: event_file_ensure(logdir, host,
                                    run->summary.model->recording.settings.realtime_ns);
}

/* Whatever was recorded is reported, even if the recording failed part of the way. */
static void publish(struct session *session)
{
    AUTO_RUN struct run run = {0};

    if (complain(run_restore(session->options.logdir, session->capture_fd, &session->capture_path) ?: run_open(&run, session->capture_path) ?: run_analyse(&run)))
        return;
    complain(write_viewer_files(&run));
    AUTO_FREE char *viewer = run_viewer_command(&run);
    report_write_text(&run.summary, viewer, stderr);
}

int record_command(int argc, char **argv)
{
    CLEANUP(session_deinit)
    struct session session = {
        .collector.control_fd = -1,
        .job.gate_fd = -1,
        .relay = {.signal_fd = -1, .witness_fd = -1},
        .capture_fd = -1,
    };
    struct job *job = &session.job;

    record_options_parse(argc, argv, &session.options);
    if (complain(prepare(&session) ?: job_release(job))) {
        if (session.capture_path)
            run_discard(session.capture_path);
        return job->has_ended ? job->exit_status : EXIT_OWN_FAILURE;
    }

    uint64_t duration_ns = session.options.duration_ns;
    attend_job(&session, duration_ns ? monotonic_ns() + duration_ns : UINT64_MAX,
               session.collector.control_fd);
    struct error *error =
        collector_client_stop(&session.collector, job->has_ended, session.capture_path);

    complain(error_context(error, "the recording ended early%s",
                           job->has_ended ? "" : ", and the job goes on"));
    publish(&session);
    attend_job(&session, UINT64_MAX, -1);
    return job->exit_status;
}
