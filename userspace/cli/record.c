// SPDX-License-Identifier: BSD-2-Clause
/* `stallplane record`: owns the job and the output, and holds no privilege that it can shed. */
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "analyze/stacks/activities.h"
#include "base/progress.h"
#include "capture/run_directory.h"
#include "capture/size_bound.h"
#include "cli/analysis_process.h"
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
    uint64_t bound_bytes; /* on the capture and its XSpace; 0 if the user has chosen */
};

static void session_deinit(struct session *session)
{
    signal_relay_deinit(&session->relay);
    job_deinit(&session->job);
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
            ?: run_create(options->logdir, &session->capture_path, &session->capture_fd);

    if (!error && !options->has_max_size) {
        session->bound_bytes = size_bound_for(session->capture_fd);
        options->request.max_bytes = size_bound_of_capture(session->bound_bytes);
    }
    error =
        error
            ?: collector_client_start(&session->collector, &options->request, session->capture_fd,
                                      listener_fd, session->capture_path, &reply);
    if (error)
        return error;
    warn_of_logdir(options->logdir, stderr);
    if (reply.notice[0])
        print_line(stderr, "stallplane: %s", reply.notice);
    if (options->command)
        return signal_relay_start(&session->relay, &session->job) ?: job_release(&session->job);
    if (!options->duration_ns)
        print_line(stderr, "stallplane: recording; Ctrl-C ends it, and leaves the job running");
    return NULL;
}

/* As a container's first process, we are given every orphan. Our own children are awaited apart. */
static void reap_orphans(const struct session *session)
{
    siginfo_t child = {0};

    while (getpid() == 1 && waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) == 0 &&
           child.si_pid && child.si_pid != session->job.pid &&
           child.si_pid != session->collector.child && child.si_pid != session->collector.scribe)
        waitpid(child.si_pid, NULL, 0);
}

/* True at the deadline; false when the job ends, or `watched_fd` (if not -1) is readable. */
static bool attend_job(struct session *session, uint64_t deadline_ns, int watched_fd)
{
    struct pollfd fds[] = {{session->relay.child_fd, POLLIN, 0}, {watched_fd, POLLIN, 0}};
    struct signalfd_siginfo info;

    for (job_poll(&session->job); !session->job.has_ended && !fds[1].revents;
         job_poll(&session->job)) {
        uint64_t left_ns = excess(deadline_ns, monotonic_ns());

        reap_orphans(session);
        if (!left_ns)
            return true;
        poll(fds, ARRAY_LENGTH(fds), (int)min_u64(left_ns / MILLISECOND + 1, INT_MAX));
        while (read(session->relay.child_fd, &info, sizeof(info)) > 0)
            continue;
    }
    return false;
}

/* The collector knows marks, and only the analysis knows steps. */
static bool is_past_last_step(void *context)
{
    const struct session *session = context;
    AUTO_RUN struct run run = {0};
    AUTO_ERROR struct error *error = run_open(&run, session->capture_path) ?: run_analyse(&run);

    if (error || !run.summary.loops.count || run.summary.found.last <= session->options.steps.last)
        return false;
    const struct loop *loop = run.summary.loops.items[0].loop;

    /* A job that we start may well have a loop that prepares its data first. */
    return !loop->is_evaluation && !(session->options.command && is_inferred(loop->method));
}

/* The job, or anything else, may have filled the disk since the bound was set. */
static bool is_short_of_room(const struct session *session)
{
    if (!session->bound_bytes || !size_bound_is_passed(session->capture_fd))
        return false;
    print_line(stderr, "stallplane: the recording ends here, to leave the job the last of the "
                       "disk (record elsewhere with -o, or choose a --max-size)");
    return true;
}

/* Returns when the recording should end. */
static void attend(struct session *session)
{
    const struct record_options *options = &session->options;
    uint64_t start_ns = monotonic_ns(), look_ns = start_ns + LEAST_LOOK_SPACING_NS;
    uint64_t end_ns = options->duration_ns ? start_ns + options->duration_ns : UINT64_MAX;
    int control_fd = session->collector.control_fd;

    for (;;) {
        uint64_t until_ns = min_u64(monotonic_ns() + LEAST_LOOK_SPACING_NS, end_ns);

        if (!(options->command ? attend_job(session, until_ns, control_fd)
                               : targets_attend(&session->targets, until_ns, control_fd)) ||
            until_ns == end_ns || is_short_of_room(session))
            return;
        if (options->steps.last == INT64_MAX || until_ns < look_ns)
            continue;
        if (analyse_apart(is_past_last_step, session, NULL, -1) == ANALYSIS_TRUE)
            return;
        look_ns = monotonic_ns() + (until_ns - start_ns) / LOOK_SPACING_FRACTION;
    }
}

static bool publish_capture(void *context)
{
    const struct session *session = context;

    progress_allow(!session->options.command || session->job.has_ended);
    return !complain(publish_within(session->capture_path, session->bound_bytes, stderr));
}

static bool summarise(struct session *session)
{
    bool has_job = session->options.command != NULL;

    if (complain(run_restore(session->options.logdir, session->capture_fd, &session->capture_path)))
        return false;
    enum analysis_outcome outcome =
        analyse_apart(publish_capture, session, has_job ? &session->job : NULL,
                      has_job ? session->relay.interrupt_fd : session->targets.signal_fd);
    AUTO_FREE char *path = run_path_for_shell(session->capture_path);

    if (outcome == ANALYSIS_INTERRUPTED || outcome == ANALYSIS_DIED)
        print_line(stderr, "stallplane: the summary %s. The capture is kept: stallplane report %s",
                   outcome == ANALYSIS_DIED ? "could not be made with the memory to spare here"
                                            : "was skipped",
                   path);
    return outcome == ANALYSIS_TRUE || outcome == ANALYSIS_INTERRUPTED;
}

/* A shell goes on with its loop after Ctrl-C unless its child died of that. */
static int end_as_job_did(struct session *session)
{
    sigset_t interrupt;

    attend_job(session, UINT64_MAX, -1);
    if (signal_relay_stop(&session->relay) && session->job.fatal_signal == SIGINT) {
        signal_relay_deinit(&session->relay);
        signal(SIGINT, SIG_DFL);
        sigemptyset(&interrupt);
        sigaddset(&interrupt, SIGINT);
        raise(SIGINT);
        sigprocmask(SIG_UNBLOCK, &interrupt, NULL);
    }
    return session->job.exit_status;
}

int record_command(int argc, char **argv)
{
    CLEANUP(session_deinit)
    struct session session = {
        .collector.control_fd = -1,
        .job.gate_fd = -1,
        .relay = NO_SIGNAL_RELAY,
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
    bool is_whole = false;

    if (reply.failure[0]) {
        complain(error);
        run_discard(session.capture_path);
    } else {
        is_whole = !complain(error_context(error, "the recording ended early%s",
                                           has_ended ? "" : ", and the job goes on"));
        is_whole &= summarise(&session);
    }
    collector_client_deinit(&session.collector);
    if (session.options.command)
        return end_as_job_did(&session);
    return is_whole ? EXIT_SUCCESS : EXIT_OWN_FAILURE;
}
